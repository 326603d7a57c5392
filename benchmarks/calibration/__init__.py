"""How often intervals cover known answers, and how often verdicts are wrong or withheld."""
