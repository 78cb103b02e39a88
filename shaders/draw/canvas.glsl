// The canvas is the window as the viewer sees it after --rotate, in pixels from its top left.
uniform mat3 to_clip;

const float TAU = 6.2831853;

vec4 on_canvas(vec2 point_px) {
    return vec4((to_clip * vec3(point_px, 1.0)).xy, 0.0, 1.0);
}

vec2 direction(vec2 offset) {
    float reach = length(offset);
    return reach > 0.001 ? offset / reach : vec2(1.0, 0.0);
}

vec2 across(vec2 along) {
    return vec2(-along.y, along.x);
}
