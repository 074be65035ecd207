"""The rules: each turns a spectrum into a weight per error count, and knows no class."""
