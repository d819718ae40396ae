"""The virtual chip: ROM loader, flash, reset lines and faults."""
