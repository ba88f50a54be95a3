//VTK::System::Dec
//VTK::Output::Dec

// One ray for each pixel, through one of: SHEETS (the posterior), CLOUD (opacity from a scalar,
// with NORMALS or without) and PROJECTION (the greatest value). Positions are in voxels, with the
// first voxel's centre at 0.5. Directions of light and normals are physical, along the grid's axes.
//
// Every loop tests at its end: a software renderer runs a `while` loop's body once too often.

flat in vec2 patchSteps; // between which this part of the screen may hold something

uniform sampler3D values;
uniform sampler3D blocks;     // the gap to the next thing in 2x2x2 blocks, or maxima of 4x4x4
uniform sampler3D attributes; // normal in two bytes, probability, normal deviation
uniform sampler3D disagreement;
uniform sampler3D occluders;
uniform sampler2D table;      // the colour map, with the transfer function as alpha
uniform sampler2D meshDepth;

uniform vec3 corner; // where the ray of the lower left pixel starts
uniform vec3 across; // from one pixel to the next
uniform vec3 upward;
uniform vec3 stride; // one step along the ray
uniform vec3 texel;  // one voxel, in texture coordinates
uniform vec3 blockTexel;
uniform vec2 jitter; // in pixels, so that sparse rays do not beat against the voxels
uniform vec3 window; // one pixel in texture coordinates, and the step at the far plane
uniform vec3 cropLow;
uniform vec3 cropHigh;
uniform vec4 clipPlane; // positive on the side that is removed

uniform vec3 toViewer;
uniform vec3 toLight;
uniform vec3 shadowReach; // the finest blur of the occluders, in voxels along each axis
uniform vec4 colourMix;   // weights of deviation, normal deviation, disagreement and depth
uniform vec2 depthRange;  // in steps
uniform float fuzziness;
uniform float shadows;
uniform float opacity;
uniform float stepVoxels;

const float OPAQUE = 0.97;

vec3 g_start;
vec3 g_stepsPerVoxel;

float least(vec3 v) { return min(v.x, min(v.y, v.z)); }
float greatest(vec3 v) { return max(v.x, max(v.y, v.z)); }
float valueAt(float t) { return textureLod(values, (g_start + t * stride) * texel, 0.0).r; }
float blockAt(vec3 block) { return textureLod(blocks, (block + 0.5) * blockTexel, 0.0).r; }
vec4 lookUp(float x) { return textureLod(table, vec2((255.0 * x + 0.5) / 256.0, 0.5), 0.0); }

// The first step beyond a cube of blocks that reaches `radius` blocks around `block`.
float stepBeyond(vec3 block, float radius, float side) {
  vec3 wall = (block + 0.5 + sign(stride) * (radius + 0.5)) * side + 0.5;
  return ceil(least((wall - g_start) * g_stepsPerVoxel));
}

#ifdef PROJECTION

vec4 castRay(float t, float end) {
  float best = 0.0;
  do {
    bool dull;
    do {
      vec3 block = trunc((g_start + t * stride - 0.5) * 0.25);
      dull = blockAt(block) <= best;
      if (dull) t = max(t + 1.0, stepBeyond(block, 0.0, 4.0));
    } while (dull && t < end);
    for (int i = 0; i < 8; ++i) {
      float value = valueAt(t);
      if (t < end) best = max(best, value);
      t += 1.0;
    }
  } while (t < end && best < 1.0);
  return vec4(vec3(best), 1.0);
}

#else

float leap(float t, float end) {
  bool vacant;
  do {
    vec3 block = trunc((g_start + t * stride - 0.5) * 0.5);
    float gap = blockAt(block) * 255.0;
    vacant = gap > 0.5;
    if (vacant) t = max(t + 1.0, stepBeyond(block, gap - 1.0, 2.0));
  } while (vacant && t < end);
  return t;
}

// The hardware would average n with -n, so each corner is turned to agree before it is added.
void addCorner(vec3 voxel, float weight, inout vec3 normal, inout vec3 sums) {
  vec4 bytes = textureLod(attributes, (voxel + 0.5) * texel, 0.0);
#ifdef SHEETS
  if (bytes.z == 0.0) weight = 0.0; // beyond the sheet's reach
#endif
  vec2 folded = bytes.xy * (255.0 / 127.0) - 1.0;
  vec3 axis = vec3(folded.x + folded.y, folded.x - folded.y, 0.0);
  axis.z = 2.0 - abs(axis.x) - abs(axis.y);
  normal += (dot(axis, normal) < 0.0 ? -weight : weight) * axis;
  sums += weight * vec3(bytes.zw, 1.0);
}

// The unit normal on the viewer's side; `rest` is the probability and the normal's deviation.
// They are blended over the tetrahedron around the point, which costs half as much as the cube.
vec3 normalAt(float t, out vec2 rest) {
  vec3 position = g_start + t * stride - 0.5;
  vec3 voxel = floor(position);
  vec3 f = position - voxel;
  vec3 ahead = vec3(f.x >= f.y, f.y >= f.z, f.z > f.x);
  float high = greatest(f);
  float low = least(f);
  float middle = f.x + f.y + f.z - high - low;
  vec3 normal = vec3(0.0);
  vec3 sums = vec3(0.0);
  addCorner(voxel, 1.0 - high, normal, sums);
  addCorner(voxel + min(ahead, 1.0 - ahead.zxy), high - middle, normal, sums);
  addCorner(voxel + max(ahead, 1.0 - ahead.zxy), middle - low, normal, sums);
  addCorner(voxel + 1.0, low, normal, sums);
  rest = sums.xy / max(sums.z, 1e-6);
  return normalize((dot(normal, toViewer) < 0.0 ? -normal : normal) + 1e-6 * toViewer);
}

// What a ray has met so far, each part weighted by how much of it the viewer sees.
struct Gathered {
  vec3 colour; // squared, which is near enough to linear light
  vec2 light;  // diffuse and specular
  float alpha;
  vec4 chief;  // the normal and the step of the part that shows most, times `chiefWeight`
  float chiefWeight;
};

const Gathered NOTHING = Gathered(vec3(0.0), vec2(0.0), 0.0, vec4(0.0), 1e-20);

float depthShare(float t) {
  return clamp((t - depthRange.x) / (depthRange.y - depthRange.x), 0.0, 1.0);
}

// Shading averaged over the normal's spread (radians): the highlight widens and dims, and the
// diffuse light flattens.
vec2 shading(vec3 normal, float spread) {
  float variance = fuzziness * spread * spread;
  float sharpness = 1.0 / (1.0 + 30.0 * variance);
  float halfway = max(dot(normal, normalize(toLight + 1.001 * toViewer)), 1e-4);
  float wrapped = clamp((dot(normal, toLight) + 0.15) / 1.15, 0.0, 1.0);
  float diffuse = mix(0.45, wrapped, exp(-2.0 * variance));
  return vec2(diffuse, sharpness * pow(halfway, 2.0 + 48.0 * sharpness));
}

void add(inout Gathered ray, float alpha, vec3 colour, vec3 normal, vec2 light, float t) {
  float weight = (1.0 - ray.alpha) * alpha;
  ray.colour += weight * colour * colour;
  // A plain mean would lie between two sheets, or deep in a cloud.
#ifdef SHEETS
  float leading = weight * weight * weight * weight;
#else
  float leading = clamp(ray.alpha + weight, 0.3, 0.5) - clamp(ray.alpha, 0.3, 0.5) + 0.002 * weight;
#endif
  ray.chief += leading * vec4(normal, t);
  ray.chiefWeight += leading;
  ray.light += weight * light;
  ray.alpha += weight;
}

// Close to exp(-square / 2), and cheaper.
float bell(float square) {
  float root = max(1.0 - square / 16.0, 0.0);
  root *= root;
  root *= root;
  return root * root;
}

// How much more lies around a point off the surface than the surface itself would put there.
float blocked(vec3 position, vec3 normal, vec3 offset, float blur) {
  vec3 probe = position + offset * shadowReach;
  vec3 outside = abs(probe - clamp(probe, vec3(0.0), 1.0 / texel)) / (shadowReach * blur);
  float height = dot(offset, normal) / blur;
  vec3 blurs = textureLod(occluders, probe * texel, 0.0).rgb;
  float found = 2.0 * (blur == 1.0 ? blurs.r : blur == 2.0 ? blurs.g : blurs.b);
  found *= bell(dot(outside, outside + 1.5)); // the texture ends at the box, but the blur does not
  return clamp(found - bell(height * height) - 0.03, 0.0, 1.0);
}

// Shadows are found once for the whole ray, where it met most.
vec4 finish(Gathered ray) {
  if (ray.alpha < 0.002) return vec4(0.0);
  vec3 normal = normalize(ray.chief.xyz / ray.chiefWeight + 1e-4 * toViewer);
  vec3 position = g_start + ray.chief.w / ray.chiefWeight * stride;
  float hollow = 0.0;
  float shadow = 0.0;
#ifdef SHADOWS
  hollow += 0.9 * blocked(position, normal, 1.6 * normal, 1.0);
  hollow += 0.8 * blocked(position, normal, 7.0 * normal, 4.0);
  shadow += 1.5 * blocked(position, normal, 1.5 * normal + 4.0 * toLight, 2.0);
  shadow += 1.3 * blocked(position, normal, 3.0 * normal + 12.0 * toLight, 4.0);
#endif
  float open = mix(1.0, exp(-2.4 * hollow), shadows);
  float lit = mix(1.0, exp(-3.2 * shadow - 0.6 * hollow), shadows);
  float facing = max(dot(normal, toViewer), 0.0);
  float bounce = (1.0 - facing) * max(-dot(normal, toLight), 0.0); // lifts the far outline
  float light = open * (0.07 + 0.19 * facing + 0.1 * bounce) + 0.86 * lit * ray.light.x / ray.alpha;
  // Light that has scattered under a surface has been coloured by it again.
  vec3 colour = ray.colour / ray.alpha;
  vec3 hue = colour / max(greatest(colour), 1e-3);
  colour *= mix(hue * sqrt(hue), vec3(1.0), min(0.12 + light, 1.0));
  colour = light * colour + 0.24 * lit * ray.light.y / ray.alpha;
  return vec4(sqrt(min(colour, 1.0)), min(ray.alpha / OPAQUE, 1.0));
}

#ifdef SHEETS

// Closeness falls from 1 on a sheet by a half for each voxel. A ray that reaches SOLID crosses the
// sheet; one that only passes EDGE grazes it, which softens outlines.
const float EDGE = 0.45;
const float SOLID = 0.65;
const float GREATEST_SPREAD = 0.7854;

vec4 castRay(float t, float end) {
  Gathered ray = NOTHING;
  float rise = 0.5 * stepVoxels; // the most that closeness can change in one step
  float counted = 0.0;        // the opacity already given to the sheet that the ray is in
  do {
    float peak = 0.0;
    float entered = t;
    float hit = t;
    float closeness = 0.0;
    float moved = 0.0;
    bool found = false;
    do {
      float next = leap(t, end);
      if (next > t) {
        closeness = counted = 0.0;
        moved = 1.0;
        t = next;
      }
      do {
        float before = closeness;
        closeness = t < end ? valueAt(t) : 0.0;
        vec2 past = (closeness - vec2(EDGE, SOLID)) / max(closeness - before, 1e-4);
        vec2 crossed = t - moved * clamp(past, 0.0, 1.0);
        if (closeness < EDGE) counted = 0.0;
        if (closeness > max(peak, counted > 0.0 ? SOLID : EDGE)) {
          if (peak == 0.0) entered = crossed.x;
          hit = crossed.y;
          peak = min(closeness, SOLID);
        }
        found = peak == SOLID || (peak > 0.0 && closeness < EDGE);
        moved = max(1.0, ceil((SOLID - closeness) / rise));
        t += moved;
      } while (!found && (closeness > 0.0 || t < next + 4.0)); // a block is four steps deep
    } while (!found && t < end);

    hit -= min(0.3 * (hit - entered), 2.0 / stepVoxels); // at an outline, before it turns away
    vec2 rest;
    vec3 normal = normalAt(hit, rest);
    // At an outline the viewer is on neither side, so the side is the one away from the sheet.
    vec3 beside = g_start + hit * stride + 0.7 * normalize(normal * shadowReach);
    float facing = dot(normal, toViewer);
    if (facing < 0.3 && textureLod(values, beside * texel, 0.0).r > SOLID + 0.1) normal = -normal;
    float deviation = 2.0 * sqrt(max(rest.x - rest.x * rest.x, 0.0));
    float share = dot(colourMix, vec4(deviation, rest.y, 0.0, depthShare(hit)));
#ifdef DISAGREEMENT
    share += colourMix.z * textureLod(disagreement, (g_start + hit * stride) * texel, 0.0).r;
#endif
    // A slanting ray has more of the sheet to cross.
    float clear = max(1.0 - opacity * lookUp(rest.x).a, 1e-4);
    float alpha = (1.0 - pow(clear, 1.0 / max(facing, 0.35))) * smoothstep(EDGE, SOLID, peak);
    float more = max(alpha - counted, 0.0) / max(1.0 - counted, 1e-4);
    add(ray, more, lookUp(share).rgb, normal, shading(normal, rest.y * GREATEST_SPREAD), hit);
    if (peak == SOLID) {
      counted = max(max(counted, alpha), 1e-4);
      t += floor(1.5 / stepVoxels);
    }
  } while (t < end && ray.alpha < OPAQUE);
  return finish(ray);
}

#else

// Opacity is sampled at every step, and shaded once for each eight, at their visible centre.
vec4 castRay(float t, float end) {
  Gathered ray = NOTHING;
  do {
    vec3 sums = vec3(0.0); // of opacity, and of depth and value weighted by it
    t = leap(t, end);
    for (int i = 0; i < 8; ++i) {
      float value = valueAt(t);
      float root = t < end ? lookUp(value).a : 0.0; // a square root, for the sake of faint values
      sums += (1.0 - sums.x) * root * root * vec3(1.0, t, value);
      t += 1.0;
    }
    sums.x = max(sums.x, 1e-9);
    float centre = sums.y / sums.x;
    vec3 colour = lookUp(colourMix.w * depthShare(centre)).rgb;
#ifdef NORMALS
    vec2 unused;
    vec3 normal = normalAt(centre, unused);
    add(ray, sums.x, colour, normal, shading(normal, 0.0), centre);
#else
    float glow = sums.z / sums.x * (1.0 - 0.5 * depthShare(centre));
    add(ray, sums.x, colour, toViewer, vec2(glow, 0.0), centre);
#endif
  } while (t < end && ray.alpha < OPAQUE);
  return finish(ray);
}

#endif
#endif

void main() {
  vec2 noise = fract(52.98 * fract(mat2(0.0671, 0.0058, 0.0058, 0.0671) * gl_FragCoord.xy));
  vec2 pixel = gl_FragCoord.xy + jitter * (noise - 0.5);
  g_start = corner + pixel.x * across + pixel.y * upward;
  g_stepsPerVoxel = 1.0 / stride;

  vec3 toLow = (cropLow - g_start) * g_stepsPerVoxel;
  vec3 toHigh = (cropHigh - g_start) * g_stepsPerVoxel;
  float first = max(greatest(min(toLow, toHigh)), patchSteps.x);
  float end = min(least(max(toLow, toHigh)), patchSteps.y);

  float height = dot(clipPlane, vec4(g_start, 1.0));
  float climb = dot(clipPlane.xyz, stride);
  if (climb < -1e-7) first = max(first, -height / climb);
  else if (climb > 1e-7) end = min(end, -height / climb);
  else if (height > 0.0) end = first - 1.0;

#ifdef MESHES
  end = min(end, textureLod(meshDepth, gl_FragCoord.xy * window.xy, 0.0).r * window.z);
#endif
  first = ceil(first);
  gl_FragData[0] = first < end ? castRay(first, end) : vec4(0.0);
}
