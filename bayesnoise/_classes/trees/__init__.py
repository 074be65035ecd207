"""All decision trees up to a depth.

`prior` is the public class, `cuts` chooses its questions and `cost` guards its size. `recursion`
finds the spectrum, `voting` runs it backwards and `descent` draws trees from it.
"""

from bayesnoise._classes.trees.prior import Trees

__all__ = ["Trees"]
