"""Workbooks: .xlsx, .xls and .ods, through python-calamine."""
