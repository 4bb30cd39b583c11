"""Moving tensors that are split over one group of actors to another split over another group.

handle.py has the calls that programs make. In a move, each member describes what it has passed
(arguments.py), and all learn every description. From those they make the same list of pieces, or
raise the same error (routing.py). Then each source sends each target its pieces as one
message, straight into place (transfer.py).
"""

from troupe.ray._reshard.handle import Resharding, reshard

__all__ = ["Resharding", "reshard"]
