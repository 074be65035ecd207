"""Half-spaces under a Gaussian prior, with a spectrum estimated by sequential Monte Carlo.

| Module       | Job                                                              |
|--------------|------------------------------------------------------------------|
| `prior`      | the public `HalfSpaces`                                          |
| `encoding`   | a table as a matrix of centred numbers                           |
| `hypothesis` | one half-space                                                   |
| `smc`        | the sampler; read this one for the method                        |
| `directions` | the directions along which its particles move                    |
| `kernels`    | the compiled loops, with the move itself                         |
| `pooling`    | from the sampler's runs to a spectrum and stored draws           |
| `tally`      | votes and samples from those draws                               |
"""

from bayesnoise._classes.halfspaces.prior import HalfSpaces

__all__ = ["HalfSpaces"]
