"""Classification under concept shift, and the trust policy that rests on it."""
