"""How many planted bugs the suite catches, beside how many a falling loss does."""
