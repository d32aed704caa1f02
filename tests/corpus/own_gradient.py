"""Torch sigmoids with custom gradients: a correct one, and one that ignores strides."""

import torch


class CorrectSigmoid(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sigmoid()

    @staticmethod
    def backward(context, grad_output):
        return grad_output * compute_derivative(*context.saved_tensors)


class IgnoresStrides(CorrectSigmoid):
    @staticmethod
    def backward(context, grad_output):
        (x,) = context.saved_tensors
        return grad_output * compute_derivative(x.as_strided(x.shape, torch.empty(x.shape).stride()))


def compute_derivative(x):
    return x.sigmoid() * (-x).sigmoid()


sigmoid = CorrectSigmoid.apply
