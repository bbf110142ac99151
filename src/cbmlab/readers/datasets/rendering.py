"""A small ray marcher: one lit object on a floor, before a wall."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from PIL import Image

from cbmlab.data.images.refs import Size

Colour = tuple[int, int, int]

# Part of each scene's cache key: raise it when a scene is drawn differently.
_DRAWING_VERSION = 1
SIDE = 128  # pixels
SURFACES = ("floor", "wall", "object")
_CAMERA_DISTANCE, _CAMERA_HEIGHT, _LOOK_AT_HEIGHT, _FOCAL_LENGTH = 4.4, 1.9, 0.85, 2.9
_WALL_DISTANCE = 2.4
_TO_LIGHT = np.array([-0.45, 0.75, 0.5]) / np.linalg.norm([-0.45, 0.75, 0.5])
_AMBIENT = 0.65
_STEPS, _TOUCHING = 40, 4e-3


@dataclass(frozen=True)
class Scene:
    bears_forking: ClassVar[bool] = True

    floor_colour: Colour
    wall_colour: Colour
    object_colour: Colour
    radius: float
    shape: str  # cube, cylinder, sphere or pill
    angle: float  # of the camera around the object, in degrees

    def load(self) -> Image.Image:
        eye, rays = _camera(np.radians(self.angle))
        depths = self.depths(eye, rays)
        surface = depths.argmin(axis=0)
        points = eye + rays * depths.min(axis=0)[:, None]

        normals = np.array([[0.0, 1, 0], [0, 0, 1], [0, 0, 0]])[surface]
        normals[surface == 2] = self._normals(points[surface == 2])
        to_light = np.broadcast_to(_TO_LIGHT, points.shape)
        lit = np.isinf(self._march(points + 0.03 * normals, to_light))
        light = _AMBIENT + (1 - _AMBIENT) * lit * (normals @ _TO_LIGHT).clip(min=0)

        colours = np.array([self.floor_colour, self.wall_colour, self.object_colour])[surface]
        pixels = np.rint(colours * light[:, None]).astype(np.uint8)
        return Image.fromarray(pixels.reshape(SIDE, SIDE, 3))

    def depths(self, eye: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How far each ray travels to each of the `SURFACES`."""
        to_floor = np.where(rays[:, 1] < 0, -eye[1] / np.minimum(rays[:, 1], -1e-9), np.inf)
        to_wall = -(_WALL_DISTANCE + eye[2]) / rays[:, 2]
        return np.stack([to_floor, to_wall, self._march(np.broadcast_to(eye, rays.shape), rays)])

    def digest(self) -> str:
        """Cached embeddings and saved models know a scene by this very text."""
        described = (
            f"{_DRAWING_VERSION} Scene(floor_colour={self.floor_colour}, "
            f"wall_colour={self.wall_colour}, object_colour={self.object_colour}, "
            f"radius={self.radius}, shape='{self.shape}', angle={self.angle})"
        )
        return hashlib.sha256(described.encode()).hexdigest()

    @property
    def _centre(self) -> np.ndarray:
        half_height = {"cube": 0.85, "pill": 1.5}.get(self.shape, 1.0) * self.radius
        return np.array([0, half_height, 0])

    def _distance(self, points: np.ndarray) -> np.ndarray:
        """Signed distance from each point to the object's surface."""
        x, y, z = np.abs(points - self._centre).T
        half_height = self._centre[1]
        if self.shape == "sphere":
            return np.sqrt(x**2 + y**2 + z**2) - self.radius
        if self.shape == "pill":
            girth = 0.8 * self.radius
            return np.sqrt(x**2 + (y - half_height + girth).clip(min=0) ** 2 + z**2) - girth
        if self.shape == "cylinder":
            return np.maximum(np.hypot(x, z) - 0.9 * self.radius, y - half_height)
        return np.maximum(np.maximum(x, y), z) - half_height

    def _normals(self, points: np.ndarray) -> np.ndarray:
        steps = 1e-3 * np.eye(3)
        slope = np.stack(
            [self._distance(points + h) - self._distance(points - h) for h in steps], 1
        )
        return slope / np.linalg.norm(slope, axis=1, keepdims=True)

    def _march(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How far each ray travels to the object; infinite where it misses."""
        bound = 1.55 * self.radius  # of a ball that holds any of the shapes
        offset = self._centre - origins
        nearest = np.einsum("ij,ij->i", offset, rays)
        miss_squared = np.einsum("ij,ij->i", offset, offset) - nearest**2
        depth = np.full(len(rays), np.inf)
        live = np.flatnonzero(miss_squared < bound**2)
        travelled = (nearest[live] - bound).clip(min=0)
        for _ in range(_STEPS):
            gap = self._distance(origins[live] + rays[live] * travelled[:, None])
            touching = gap < _TOUCHING
            depth[live[touching]] = travelled[touching]
            going = ~touching & (travelled < nearest[live] + bound)
            live, travelled = live[going], (travelled + gap)[going]
        return depth


@dataclass(frozen=True)
class Surface:
    """The exact mask of a scene's floor, wall or object."""

    scene: Scene
    name: str

    def identity(self) -> tuple[object, ...]:
        return "surface", self.scene.digest(), self.name

    def mask(self, size: Size) -> np.ndarray:
        return _nearest_surfaces(self.scene) == SURFACES.index(self.name)


@lru_cache(maxsize=8)  # a scene's three masks are asked for together
def _nearest_surfaces(scene: Scene) -> np.ndarray:
    depths = scene.depths(*_camera(np.radians(scene.angle)))
    return depths.argmin(axis=0).reshape(SIDE, SIDE)


def _camera(angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The eye's position, and a unit ray for each pixel, row by row."""
    eye = _CAMERA_DISTANCE * np.array([np.sin(angle), 0, np.cos(angle)]) + [0, _CAMERA_HEIGHT, 0]
    forward = [0, _LOOK_AT_HEIGHT, 0] - eye
    forward /= np.linalg.norm(forward)
    right = np.array([np.cos(angle), 0, -np.sin(angle)])
    across, down = np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2)
    up = np.cross(right, forward)
    rays = _FOCAL_LENGTH * forward + across.reshape(-1, 1) * right - down.reshape(-1, 1) * up
    return eye, rays / np.linalg.norm(rays, axis=1, keepdims=True)
