"""All that public calls read from a file, as JSON. Past releases ran this too, to record what is expected."""

import hashlib

import numpy as np

import tiepoint as tp


def tuned_method():
    return [tp.Dog(contrast=0.001), tp.RootSift()]


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(a, "<f8").tobytes() for a in arrays)).hexdigest()[:16]


def of_keypoints(keypoints):
    return digest(keypoints.xy, keypoints.frames, keypoints.scores)


def of_store(store):
    def image(number, photo):
        features = store.features(number)
        return {
            "photo": [photo.name, *photo.size, photo.orientation, photo.device, photo.position],
            "kind": [features.descriptor, features.metric, features.ratio, len(features)],
            "features": [of_keypoints(features.keypoints), digest(features.descriptors)],
            "refined": [of_keypoints(store.keypoints(number)), digest(store.track_numbers(number))],
        }

    def pair(found):
        figures = [found.model, found.scene, found.rms, found.significance, *found.tried]
        return [found.a, found.b, *figures, digest(found.matches, found.matrix)]

    return {
        "images": [image(*each) for each in enumerate(store.photos)],
        "unreadable": store.unreadable,
        "groups": [list(group) for group in store.groups],
        "counts": [store.pair_count, store.track_count],
        "pairs": [pair(found) for found in store.pairs()],
        "tracks": digest(*(a for track in store.tracks() for a in (track.images, track.rows, track.xy))),
    }


def of_weights(path, data):
    keypoints = tp.Keypoints.from_points([[40.0, 50.0], [80.0, 44.0]], scales=2.5)
    features = tp.describe(data / "moving.png", keypoints, path)
    return {"name": features.descriptor, "descriptors": features.descriptors.tolist()}
