"""`collect_rarely` for each Python process that the tests start, Ray's and MLflow's included.

It imports nothing of ours, since some tests run where dfpn must be absent.
"""

import atexit
import gc

gc.set_threshold(*gc.get_threshold()[:2], 300)
atexit.register(gc.freeze)
