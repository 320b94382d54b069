"""The selective scan with an exact zero-order hold, and its back ends."""
