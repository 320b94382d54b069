"""The scan and its gradients in float64 on the card. It needs no peer, so none can stop a check."""

import cupy

from bench.cuda.launch import Arrays


def float64_results(inputs: Arrays, euler: bool) -> Arrays:
    """What `both_passes` should give. Products are (batch, length, channels, n)."""
    v = {name: cupy.nan_to_num(array.astype(cupy.float64)) for name, array in inputs.items()}
    x, delta, dt, A, first = v["x"], v["delta"], v["dt"][..., None], v["A"][0], v["state"]
    B, C, length = v["B"][:, :, None], v["C"][:, :, None], x.shape[1]
    speed = cupy.logaddexp(delta, 0)
    step, u = (speed * dt)[..., None], x[..., None] * B
    decay = cupy.exp(step * A)
    gain = step if euler else cupy.expm1(step * A) / A
    kept = decay * (1 - v["reset"][..., None, None]) if "reset" in v else decay

    h = gain * u
    for k in range(length):
        h[:, k] += kept[:, k] * (h[:, k - 1] if k else first)
    y, dy, found = (h * C).sum(-1), x, {"final_state": h[:, -1]}
    if "gate" in v:
        y, gate = y + v["skip"] * x, v["gate"]
        opened = 1 / (1 + cupy.exp(-gate))
        found["dgate"] = dy * y * opened * (1 + gate * (1 - opened))
        y, dy = y * gate * opened, dy * gate * opened
        found["dskip"] = (dy * x).sum((0, 1))[None]

    dh, passed = dy[..., None] * C, first
    for k in reversed(range(length)):
        dh[:, k] += passed
        passed = kept[:, k] * dh[:, k]
    dz = dh * kept * cupy.concatenate([first[:, None], h[:, :-1]], axis=1)
    dstep = (dz * A + dh * u * (1 if euler else decay)).sum(-1)
    through_gain = 0 if euler else dh * u * (step * decay - gain) / A
    return found | {
        "y": y,
        "dx": (dh * gain * B).sum(-1) + dy * v.get("skip", 0),
        "ddelta": dstep * dt / (1 + cupy.exp(-delta)),
        "ddt": (dstep * speed).sum(-1),
        "dA": (dz * step + through_gain).sum((0, 1))[None],
        "dB": (dh * gain * x[..., None]).sum(2),
        "dC": (h * dy[..., None]).sum(2),
        "dstate": passed,
    }
