"""The condition of the breaker: its record, the rules that grade it, and labels, repairs and maintenance."""
