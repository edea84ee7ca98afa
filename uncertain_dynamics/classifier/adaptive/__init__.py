"""The default classifier: a pool of linear experts over a learnt basis."""
