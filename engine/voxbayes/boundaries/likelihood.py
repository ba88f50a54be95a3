"""From the image to sites, each with the log likelihood ratio of being on a boundary (Eq. 1)."""

from dataclasses import dataclass, replace

import numpy as np

from voxbayes.boundaries.filters import blur
from voxbayes.boundaries.lattice import Lattice
from voxbayes.boundaries.measure import blend_scales, maxima, respond
from voxbayes.boundaries.noise import fit_noise
from voxbayes.boundaries.parameters import T
from voxbayes.boundaries.pooling import NONE, OUTSIDE, owners, pool
from voxbayes.boundaries.rivals import strongest_rival
from voxbayes.boundaries.sites import Sites


@dataclass(frozen=True, eq=False)
class Evidence:
    sites: Sites
    blank: np.ndarray
    fitted: dict
    channels: list


def gather_evidence(L: Lattice, report) -> Evidence:
    d = L.ndim
    g = lambda k, a, b=None: T.get(k, a) if d == 3 or b is None else T.get(k + "2", b)
    sig = np.array((.76, 1.2, g("s3", 2.0, 2.2)) + (g("s4", 4, 4.),) * (d == 2))
    ws = np.array((g("w0", .1, .3), g("w1", .5, 1.), 1.) + (g("w3", 2, 2.),) * (d == 2))
    wr = np.array((g("wr", .2), 1, 0, 0)[: len(sig)])
    st, ri = blend_scales(L, sig, [ws / np.sum(ws / sig), wr / np.sum(wr / sig**2)])
    gain = np.where(L.weight > 0.5, np.sqrt(blur(L.weight, 1.5)), 0).astype(np.float32)
    blank = np.where(gain > 0, NONE, OUTSIDE).astype(np.int32)
    out, fitted = [], {}
    for im, ridge in ((ri, True), (st, False)):
        report("Measuring", 0.15 if ridge else 0.35)
        R = respond(im, gain, ridge)
        nz = fit_noise(R, gain, g("win", 10, 20), 3e-3)
        if ridge:
            rp = nz.power
        else:
            nz = nz.at_most(rp * g("kap", 3., 3.) ** 2)
        S = maxima(R, 0.0)
        S = replace(S, strength=S.strength / nz.at(S))
        S = S[S.strength > (g("fr", 1.5) if ridge else g("fs", 1.))]
        own = owners(S, blank)
        radii = (1.3, g("rr", 2.)) if ridge else (1.3, g("rs", 2.), g("rs3", 3., 4.))
        for r in radii:
            S = pool(S, own, float(r), not ridge, (g("slack", 2.0), g("bend", 1.0), g("own", 1.0), g("vote", 1.), g("unb", 1.0), g("pow", 1.0)))
        m, s = (g("rm", 1.3, 2.), g("rsd", .5, 1.)) if ridge else (g("sm", .45, .5), g("ssd", .22, .3))
        contrast = replace(S, strength=nz.at(S) * (S.strength - np.float32(m * g("soft", 1.))))
        out.append((replace(S, strength=(S.strength - np.float32(m)) / np.float32(s)), contrast, own))
    (Ri, cr, orr), (St, cs, os_) = out
    k, reach, far = g("k", 1.0, 2.), g("reach", 3.0, 3.), g("far", 3.0, 6.0)
    ks, kr = St.strength > g("f2", .3, .3), Ri.strength > g("f2", .3, .3)
    St, Ri = St[ks], Ri[kr]
    keep_s = strongest_rival(St, cr, orr, -1.0, reach, 0) < k * cs.strength[ks]
    keep_s &= strongest_rival(St, cs, os_, -far, far, 1) < cs.strength[ks]
    keep_r = strongest_rival(Ri, cs, os_, -reach, reach, 2) * k < cr.strength[kr]
    M = Ri[keep_r] + St[keep_s]
    raw = M.strength
    for r in (g("rj1", 1.5), g("rj2", 2.5)):
        M = pool(M, owners(M, blank), float(r), False, (g("jslack", 2.0), g("jbend", 1.0), g("jown", 2.0), g("jvote", 1.), g("unb", 1.0), g("jpow", .5)))
    a = np.float32(g("raw", .5, .5))
    M = replace(M, strength=a * raw + (1 - a) * M.strength)
    return Evidence(M[M.strength > g("f3", .7, .3)], blank, fitted, out)
