"""The core vector, ball vector and enclosing sphere machines."""
