uniform sampler2D body;  // red is the person's cover, with their edge at a half
uniform float softness;  // how much the cover changes over a pixel of that edge
varying vec2 uv;

float inside(float cover) {
    return smoothstep(0.5 - softness, 0.5 + softness, cover);
}
