//VTK::System::Dec
//VTK::Output::Dec

// One ray for each pixel, through one of: SHEETS (the posterior), CLOUD (opacity from a scalar,
// with NORMALS or without) and PROJECTION (the greatest value). Positions are in voxels, with the
// first voxel's centre at 0.5. Directions of light and normals are physical, along the grid's axes.

// Set by vtkGPUVolumeRayCastMapper.
uniform sampler2D in_depthSampler;
uniform vec2 in_windowLowerLeftCorner;
uniform vec2 in_inverseWindowSize;

uniform sampler3D values;
uniform sampler3D blocks;     // the gap to the next thing in 2x2x2 blocks, or maxima of 8x8x8
uniform sampler3D attributes; // normal in two bytes, probability, normal deviation
uniform sampler3D disagreement;
uniform sampler3D occluders;
uniform sampler2D tables;     // row 0: colour and opacity; row 1: the colour map

uniform vec3 corner; // of the near plane, and its two edges
uniform vec3 across;
uniform vec3 upward;
uniform vec3 stride;    // one step along the ray
uniform float lastStep; // at the far plane
uniform vec3 cropLow;
uniform vec3 cropHigh;
uniform vec4 clipPlane; // positive on the side that is removed

uniform vec3 toViewer;
uniform vec3 toLight;
uniform vec3 shadowReach; // the finest blur of the occluders, in voxels along each axis
uniform vec4 colourMix;   // weights of deviation, normal deviation, disagreement and depth
uniform vec2 depthRange;  // in steps
uniform vec4 style;       // fuzziness, shadows, opacity, and a step's length in voxels

const float OPAQUE = 0.97;

vec3 g_start;
vec3 g_texel;
vec3 g_stepsPerVoxel;

float least(vec3 v) { return min(v.x, min(v.y, v.z)); }
float greatest(vec3 v) { return max(v.x, max(v.y, v.z)); }
float valueAt(float t) { return textureLod(values, (g_start + t * stride) * g_texel, 0.0).r; }
vec4 lookUp(float share, int row) { return texelFetch(tables, ivec2(int(share * 255.0 + 0.5), row), 0); }

// The first step beyond a cube of blocks that reaches `radius` blocks around `block`.
float stepBeyond(ivec3 block, float radius, float side) {
  vec3 wall = (vec3(block) + 0.5 + sign(stride) * (radius + 0.5)) * side + 0.5;
  return ceil(least((wall - g_start) * g_stepsPerVoxel));
}

#ifdef PROJECTION

vec4 castRay(float t, float end) {
  float best = 0.0;
  while (t < end && best < 1.0) {
    float beyond = t;
    while (t < end) {
      ivec3 block = ivec3((g_start + t * stride - 0.5) / 8.0);
      beyond = max(t + 1.0, stepBeyond(block, 0.0, 8.0));
      if (texelFetch(blocks, block, 0).r > best) break;
      t = beyond;
    }
    for (beyond = min(beyond, end); t < beyond; t += 1.0) best = max(best, valueAt(t));
  }
  return vec4(vec3(best), 1.0);
}

#else

float leap(float t, float end) {
  while (t < end) {
    ivec3 block = ivec3((g_start + t * stride - 0.5) * 0.5);
    float gap = texelFetch(blocks, block, 0).r * 255.0;
    if (gap < 0.5) break;
    t = max(t + 1.0, stepBeyond(block, gap - 1.0, 2.0));
  }
  return t;
}

// The hardware would average n with -n, so each corner is turned to agree before it is added.
void addCorner(ivec3 voxel, float weight, inout vec3 normal, inout vec2 rest) {
  vec4 texel = texelFetch(attributes, voxel, 0);
  vec2 folded = texel.xy * (255.0 / 127.0) - 1.0;
  vec3 axis = vec3(folded.x + folded.y, folded.x - folded.y, 2.0 - 2.0 * max(abs(folded.x), abs(folded.y)));
  normal += (dot(axis, normal) < 0.0 ? -weight : weight) * axis;
  rest += weight * texel.zw;
}

// The unit normal on the viewer's side; `rest` is the probability and the normal's deviation.
vec3 normalAt(float t, out vec2 rest) {
  vec3 last = vec3(textureSize(attributes, 0) - 1);
  vec3 position = clamp(g_start + t * stride - 0.5, vec3(0.0), last);
  ivec3 a = ivec3(position);
  ivec3 b = ivec3(min(position + 1.0, last));
  vec3 f = position - vec3(a);
  vec3 e = 1.0 - f;
  vec3 normal = vec3(0.0);
  rest = vec2(0.0);
  addCorner(ivec3(a.x, a.y, a.z), e.x * e.y * e.z, normal, rest);
  addCorner(ivec3(b.x, a.y, a.z), f.x * e.y * e.z, normal, rest);
  addCorner(ivec3(a.x, b.y, a.z), e.x * f.y * e.z, normal, rest);
  addCorner(ivec3(b.x, b.y, a.z), f.x * f.y * e.z, normal, rest);
  addCorner(ivec3(a.x, a.y, b.z), e.x * e.y * f.z, normal, rest);
  addCorner(ivec3(b.x, a.y, b.z), f.x * e.y * f.z, normal, rest);
  addCorner(ivec3(a.x, b.y, b.z), e.x * f.y * f.z, normal, rest);
  addCorner(ivec3(b.x, b.y, b.z), f.x * f.y * f.z, normal, rest);
  return normalize(dot(normal, toViewer) < 0.0 ? -normal : normal);
}

// What a ray has met so far, each part weighted by how much of it the viewer sees.
struct Gathered {
  vec3 colour;    // squared, which is near enough to linear light
  vec3 normal;
  float direct;   // diffuse light from the lamp
  float glint;
  float depth;
  float alpha;
};

float depthShare(float t) { return clamp((t - depthRange.x) / (depthRange.y - depthRange.x), 0.0, 1.0); }

// Shading averaged over the normal's spread (radians): the highlight widens and dims, and the
// diffuse light flattens.
void add(inout Gathered ray, float alpha, vec3 colour, vec3 normal, float spread, float t) {
  float variance = style.x * spread * spread;
  float sharpness = 1.0 / (1.0 + 30.0 * variance);
  float halfway = max(dot(normal, normalize(toLight + 1.001 * toViewer)), 1e-4);
  float wrapped = clamp((dot(normal, toLight) + 0.15) / 1.15, 0.0, 1.0);
  float weight = (1.0 - ray.alpha) * alpha;
  ray.colour += weight * colour * colour;
  ray.normal += weight * normal;
  ray.direct += weight * mix(0.45, wrapped, exp(-2.0 * variance));
  ray.glint += weight * sharpness * pow(halfway, 2.0 + 48.0 * sharpness);
  ray.depth += weight * t;
  ray.alpha += weight;
}

// How much more lies around a point off the surface than the surface itself would put there.
float blocked(vec3 position, vec3 normal, vec3 offset, float blur, vec4 channel) {
  vec3 probe = position + offset * shadowReach;
  vec3 outside = (probe - clamp(probe, vec3(0.0), 1.0 / g_texel)) / (shadowReach * blur);
  float height = dot(offset, normal) / blur;
  float found = 2.0 * dot(textureLod(occluders, probe * g_texel, 0.0), channel);
  return clamp(found * exp(-0.5 * dot(outside, outside)) - exp(-0.5 * height * height), 0.0, 1.0);
}

// Shadows are found once for the whole ray, at the mean of what it met.
vec4 finish(Gathered ray) {
  if (ray.alpha < 0.002) return vec4(0.0);
  vec3 normal = normalize(ray.normal + 1e-4 * toViewer);
  vec3 position = g_start + ray.depth / ray.alpha * stride;
  float hollow = 0.0;
  float shadow = 0.0;
#ifdef SHADOWS
  hollow += 0.9 * blocked(position, normal, 1.6 * normal, 1.0, vec4(1.0, 0.0, 0.0, 0.0));
  hollow += 0.8 * blocked(position, normal, 7.0 * normal, 4.0, vec4(0.0, 0.0, 1.0, 0.0));
  shadow += 1.5 * blocked(position, normal, 1.5 * normal + 4.0 * toLight, 2.0, vec4(0.0, 1.0, 0.0, 0.0));
  shadow += 1.3 * blocked(position, normal, 3.0 * normal + 12.0 * toLight, 4.0, vec4(0.0, 0.0, 1.0, 0.0));
#endif
  float open = mix(1.0, exp(-1.8 * hollow), style.y);
  float lit = mix(1.0, exp(-2.0 * shadow - 0.5 * hollow), style.y);
  float light = open * (0.06 + 0.2 * dot(normal, toViewer)) + 0.82 * lit * ray.direct / ray.alpha;
  // Light that has scattered under a surface has been coloured by it twice.
  vec3 colour = ray.colour / ray.alpha;
  colour *= mix(colour / max(greatest(colour), 1e-3), vec3(1.0), min(0.25 + light, 1.0));
  colour = light * colour + 0.22 * lit * ray.glint / ray.alpha;
  return vec4(sqrt(min(colour, 1.0)), 1.0) * min(ray.alpha / OPAQUE, 1.0);
}

#ifdef SHEETS

// Closeness falls from 1 on a sheet by a half for each voxel. A ray that reaches SOLID crosses the
// sheet; one that only passes EDGE grazes it, which softens outlines.
const float EDGE = 0.45;
const float SOLID = 0.65;
const float GREATEST_SPREAD = 0.7854;

vec4 castRay(float t, float end) {
  Gathered ray = Gathered(vec3(0.0), vec3(0.0), 0.0, 0.0, 0.0, 0.0);
  float rise = 0.5 * style.w; // the most that closeness can change in one step
  float counted = 0.0;        // the opacity already given to the sheet that the ray is in
  while (t < end && ray.alpha < OPAQUE) {
    float peak = 0.0;
    float hit = t;
    bool found = false;
    float before = 0.0;
    float moved = 0.0;
    while (t < end && !found) {
      float next = leap(t, end);
      if (next > t) { before = 0.0; counted = 0.0; moved = 1.0; }
      t = next;
      for (int i = 0; i < 4 && t < end && !found; ++i) {
        float closeness = valueAt(t);
        if (closeness >= SOLID) {
          hit = t - moved * (closeness - SOLID) / (closeness - before);
          peak = SOLID;
          found = true;
        } else if (closeness > max(peak, EDGE) && counted == 0.0) {
          hit = t;
          peak = closeness;
        } else if (closeness < EDGE) {
          counted = 0.0;
          found = peak > 0.0;
        }
        before = closeness;
        moved = max(1.0, ceil((EDGE - closeness) / rise));
        t += moved;
      }
    }
    if (peak == 0.0) break;

    vec2 rest;
    vec3 normal = normalAt(hit, rest);
    float share = colourMix.x * 2.0 * sqrt(max(rest.x - rest.x * rest.x, 0.0)) + colourMix.y * rest.y + colourMix.w * depthShare(hit);
#ifdef DISAGREEMENT
    share += colourMix.z * textureLod(disagreement, (g_start + hit * stride) * g_texel, 0.0).r;
#endif
    // A slanting ray has more of the sheet to cross.
    float clear = max(1.0 - style.z * lookUp(rest.x, 0).a, 1e-4);
    float alpha = (1.0 - pow(clear, 1.0 / max(dot(normal, toViewer), 0.35))) * smoothstep(EDGE, SOLID, peak);
    add(ray, max(alpha - counted, 0.0) / max(1.0 - counted, 1e-4), lookUp(min(share, 1.0), 1).rgb, normal, rest.y * GREATEST_SPREAD, hit);
    if (peak == SOLID) {
      counted = max(max(counted, alpha), 1e-4);
      t += floor(1.5 / style.w);
    }
  }
  return finish(ray);
}

#else

// Opacity is sampled at every step, and shaded once for each four, at their visible centre.
vec4 castRay(float t, float end) {
  Gathered ray = Gathered(vec3(0.0), vec3(0.0), 0.0, 0.0, 0.0, 0.0);
  while (t < end && ray.alpha < OPAQUE) {
    vec3 sums = vec3(0.0); // of opacity, and of depth and value weighted by it
    while (t < end && sums.x < 0.02) {
      t = leap(t, end);
      for (int i = 0; i < 4; ++i) {
        float value = valueAt(t);
        float alpha = t < end ? lookUp(value, 0).a : 0.0;
        sums += (1.0 - sums.x) * alpha * vec3(1.0, t, value);
        t += 1.0;
      }
    }
    if (sums.x <= 0.0) break;
    float centre = sums.y / sums.x;
    vec3 colour = lookUp(colourMix.w * depthShare(centre), 1).rgb;
#ifdef NORMALS
    vec2 unused;
    add(ray, sums.x, colour, normalAt(centre, unused), 0.0, centre);
#else
    float weight = (1.0 - ray.alpha) * sums.x;
    ray.colour += weight * colour * colour;
    ray.normal += weight * toViewer;
    ray.direct += weight * sums.z / sums.x;
    ray.depth += weight * centre;
    ray.alpha += weight;
#endif
  }
  return finish(ray);
}

#endif
#endif

void main() {
  vec2 place = (gl_FragCoord.xy - in_windowLowerLeftCorner) * in_inverseWindowSize;
  g_start = corner + place.x * across + place.y * upward;
  g_texel = 1.0 / vec3(textureSize(values, 0));
  g_stepsPerVoxel = 1.0 / stride;

  vec3 toLow = (cropLow - g_start) * g_stepsPerVoxel;
  vec3 toHigh = (cropHigh - g_start) * g_stepsPerVoxel;
  float first = greatest(min(toLow, toHigh));
  float end = least(max(toLow, toHigh));

  float height = dot(clipPlane, vec4(g_start, 1.0));
  float climb = dot(clipPlane.xyz, stride);
  if (climb < -1e-7) first = max(first, -height / climb);
  else if (climb > 1e-7) end = min(end, -height / climb);
  else if (height > 0.0) discard;

  // Meshes are drawn first, and end the ray. A projection has no depth, so it stays behind them.
  float depth = textureLod(in_depthSampler, place, 0.0).r;
#ifdef PROJECTION
  if (depth < 1.0) discard;
#endif
  end = min(end, depth * lastStep);
  if (ceil(first) >= end) discard;
  gl_FragData[0] = castRay(ceil(first), end);
}
