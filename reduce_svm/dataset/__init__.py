"""Any input as aligned blocks of rows."""
