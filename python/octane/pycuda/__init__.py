"""The parts of pycuda that TensorRT's scripts use, on Octane's checked memory.

They need no GPU: without one, "device" memory and streams are the CPU's.
"""
