"""The trust and external tasks, and the advice that rests on them."""
