//VTK::System::Dec

// Each point is a square patch of the screen that something may show in. A point has no diagonal,
// along which a software renderer would run the fragment shader twice.

in vec4 vertexMC; // the patch's centre in clip coordinates, and the first step worth taking
in float finalStep;
flat out vec2 patchSteps;

void main() {
  patchSteps = vec2(vertexMC.z, finalStep);
  gl_Position = vec4(vertexMC.xy, 0.0, 1.0);
}
