def capture(graph):
    """Still refuses this thread's unsafe calls, but not another's.

    Seconds after JAX's last call, its own thread queries a stream. That spoils a global capture.
    """
    import torch

    return torch.cuda.graph(graph, capture_error_mode="thread_local")
