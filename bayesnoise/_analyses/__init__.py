"""The rules as users call them, and the results that are made of several fits."""
