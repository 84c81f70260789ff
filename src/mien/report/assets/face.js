// Drawing a face's shape.

const FACE_RADII = 2.9; // across a canvas, in root-mean-square radii of the face
const CORNER_COSINE = -0.45; // an outline that turns more sharply than this has a corner

// The points of one view of one stored shape, or null where that view could not be made.
function shapePoints(shapes, view, index) {
  if (view >= shapes.views) return null;
  const size = shapes.coordinates.length / shapes.views;
  const points = [];
  for (let row = view * size; row < (view + 1) * size; row += 2) {
    points.push([shapes.coordinates[row][index] / study.steps, shapes.coordinates[row + 1][index] / study.steps]);
  }
  return points.some(([x, y]) => x || y) ? points : null;
}

function drawFace(canvas, points, outlines, colour, absence) {
  const { pen, width, height } = surface(canvas);
  if (!points) {
    Object.assign(pen, { fillStyle: QUIET, textAlign: "center" });
    pen.fillText(absence, width / 2, height / 2, width - 12);
    return;
  }
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const scale = Math.min(width / FACE_RADII, (0.88 * width) / (right - left), (0.88 * height) / (bottom - top));
  const placed = points.map(([x, y]) => [
    width / 2 + scale * (x - (left + right) / 2),
    height / 2 + scale * (y - (top + bottom) / 2),
  ]);
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.6 });
  pen.beginPath();
  for (const outline of outlines) traceCurve(pen, outline.map((point) => placed[point]));
  pen.stroke();
  if (outlines.length) return;
  for (const [x, y] of placed) {
    pen.beginPath();
    pen.arc(x, y, 1.7, 0, 2 * Math.PI);
    pen.fill();
  }
}

// A curve through every point, which stays sharp where the outline turns back, as at the corner of an eye.
function traceCurve(pen, points) {
  const closed = points[0] === points.at(-1);
  const tangent = (i) => {
    const before = points[i - 1] ?? (closed ? points.at(-2) : null);
    const after = points[i + 1] ?? (closed ? points[1] : null);
    if (!before || !after) return [0, 0];
    const [inward, outward] = [[before, points[i]], [points[i], after]].map(([a, b]) => [b[0] - a[0], b[1] - a[1]]);
    const [near, far] = [Math.hypot(...inward), Math.hypot(...outward)];
    if (inward[0] * outward[0] + inward[1] * outward[1] <= CORNER_COSINE * near * far) return [0, 0];
    const across = [after[0] - before[0], after[1] - before[1]];
    return across.map((part) => ((part / Math.hypot(...across)) * Math.min(near, far)) / 2.8);
  };
  points.forEach(([x, y], i) => {
    if (!i) return pen.moveTo(x, y);
    const [from, to] = [tangent(i - 1), tangent(i)];
    pen.bezierCurveTo(points[i - 1][0] + from[0], points[i - 1][1] + from[1], x - to[0], y - to[1], x, y);
  });
}
