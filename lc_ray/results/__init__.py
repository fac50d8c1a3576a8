"""Reading a run: its tables, its concepts, its status and its report."""
