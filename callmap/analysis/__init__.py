"""Plain functions from arrays, tables and spaces of calls to small frozen results."""
