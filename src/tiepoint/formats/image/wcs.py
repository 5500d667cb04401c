"""The cards of a FITS header that place its pixels in the sky."""

import re
import warnings
from typing import Any

from tiepoint.core.errors import TiepointError
from tiepoint.core.extras import require
from tiepoint.core.regridding import Regridding

# Those of the first two axes in the standard, with any alternative's letter; then SIP's, IRAF's and DSS's.
_KEYWORDS = re.compile(
    r"(C(RPIX|RVAL|DELT|TYPE|UNIT|ROTA|NAME|RDER|SYER)[12]|(CD|PC)([12]_[12]|00[12]00[12])|P[VS][12]_\d+"
    r"|L(ON|AT)POLE|RADE(C)?SYS|EQUINOX|WCSNAME)[A-Z]?|EPOCH|CPDIS[12]|D2IM.*"
    r"|[AB]P?_(ORDER|DMAX|\d+_\d+)|LTV[12]|LTM[12]_[12]|WAT[012]_\d+|PLT(RA|DEC).*|AMD[XY]\d+|CNPIX[12]|PPO\d"
)
_DISTORTED = re.compile(r"[AB]_ORDER|PV[12]_\d+|AMD[XY]\d+")
_DEGREE = 4  # of the polynomials that stand in for any distortion


def is_of_the_grid(keyword: str) -> bool:
    """Whether a card says where pixels lie, and so comes from the reference."""
    return bool(_KEYWORDS.fullmatch(keyword))


def match_further_axes(header: Any) -> None:
    """Restates a cube's other axes in the form of its first two, as CD and CDELT do not mix."""
    by_matrix = "PC1_1" not in header and any(key in header for key in ("CD1_1", "CD1_2"))
    for axis in range(3, header["NAXIS"] + 1):
        step, factor, product = f"CDELT{axis}", f"PC{axis}_{axis}", f"CD{axis}_{axis}"
        if by_matrix and product not in header and (step in header or factor in header):
            header[product] = header.pop(step, 1.0) * header.pop(factor, 1.0)
        elif not by_matrix and product in header and factor not in header:
            header[step] = header.pop(product)


def moved_wcs(cards: str, motion: Regridding) -> str:
    """The cards for an image after it was resampled. Unless it only shifted, they are fitted anew."""
    header = require("astropy.io.fits").Header.fromstring(cards)
    if (shift := motion.shift) is not None:
        for key in header:
            if found := re.fullmatch(r"(CRPIX|LTV|CNPIX)([12])[A-Z]?", key):
                header[key] += float(shift[int(found[2]) - 1]) * (-1 if found[1] == "CNPIX" else 1)
    else:
        with warnings.catch_warnings(action="ignore"):
            if not (old := require("astropy.wcs").WCS(header, naxis=2)).has_celestial:
                raise TiepointError(
                    "its WCS is not celestial, and cannot follow a rotation or a change of scale"
                )
            linear = motion.inverse_affine is not None and not any(map(_DISTORTED.fullmatch, header))
            new = require("astropy.wcs.utils").fit_wcs_from_points(
                tuple(motion.after.T),
                old.pixel_to_world(*motion.before.T),
                sip_degree=None if linear else _DEGREE,
            )
            header = new.to_header(relax=True)
    return "".join(card.image for card in header.cards if is_of_the_grid(card.keyword))
