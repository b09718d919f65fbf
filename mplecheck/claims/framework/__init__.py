"""The framework for declaring, discovering, searching and simulating claims."""
