"""Tables: their columns, the rule that reads each, and the errors and notes of reading."""
