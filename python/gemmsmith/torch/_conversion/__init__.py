"""convert(): which layers it replaces, which parents it fuses, and its report."""
