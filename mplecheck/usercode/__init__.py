"""Import, observe and call users' Python code.

Every module but `remote` also runs under the interpreter that ``--python`` names. Those modules therefore use relative
imports, the syntax of Python 3.10, and no library but NumPy.
"""
