uniform sampler2D body;  // red is the person's cover, with their edge at a half
uniform float softness;  // how much the cover changes over a pixel of that edge
varying vec2 uv;

float inside(float cover) {
    return smoothstep(-1.0, 1.0, (cover - 0.5) / softness);
}
