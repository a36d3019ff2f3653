"""What stages keep their state in: named arrays, and tables with a row for each key."""
