"""The release number and the number of the stored format, which stored files record."""

VERSION = "0.2.0"
# Raised whenever a group, a variable or an attribute changes. Files of every format keep opening.
FORMAT = 3
