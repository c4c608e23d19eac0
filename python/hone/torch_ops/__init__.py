"""hone's ops as torch.ops.hone, which lets torch.compile and torch.export pass through them.

Importing this registers them. The first call on a tensor does so too, so it is needed only to load
an exported program. A plain eager call goes around them, since that is faster.
"""

from hone.torch_ops import qr, rwkv7, trimul

__all__ = ["qr", "rwkv7", "trimul"]
