/*{
    "ISFVSN": "2",
    "DESCRIPTION": "Each body leaves copies of itself, which drift outward and change colour as they fade.",
    "CREDIT": "posedemo",
    "CATEGORIES": ["Body"],
    "INPUTS": [
        {"NAME": "inputImage", "TYPE": "image"},
        {"NAME": "maskImage", "TYPE": "image"},
        {"NAME": "delay", "TYPE": "float", "DEFAULT": 0.14, "MIN": 0.04, "MAX": 0.6, "LABEL": "Seconds between echoes"},
        {"NAME": "spread", "TYPE": "float", "DEFAULT": 0.5, "MIN": 0, "MAX": 1, "LABEL": "How far they drift to the sides"},
        {"NAME": "fill", "TYPE": "float", "DEFAULT": 0.38, "MIN": 0, "MAX": 1, "LABEL": "From outlines to solid figures"},
        {"NAME": "young", "TYPE": "color", "DEFAULT": [0.1, 0.8, 1.0, 1], "LABEL": "The newest echo's colour"},
        {"NAME": "old", "TYPE": "color", "DEFAULT": [1.0, 0.1, 0.55, 1], "LABEL": "The oldest echo's colour"},
        {"NAME": "dim", "TYPE": "float", "DEFAULT": 0.8, "MIN": 0, "MAX": 1, "LABEL": "How much the room is dimmed"}
    ],
    "PASSES": [
        {"TARGET": "clock", "WIDTH": "1", "HEIGHT": "1", "PERSISTENT": true},
        {"TARGET": "soft", "WIDTH": "$WIDTH * min(270 / $HEIGHT, 1)", "HEIGHT": "min(270, $HEIGHT)"},
        {"TARGET": "older", "WIDTH": "$WIDTH * min(270 / $HEIGHT, 1)", "HEIGHT": "min(270, $HEIGHT)", "PERSISTENT": true},
        {"TARGET": "newer", "WIDTH": "$WIDTH * min(270 / $HEIGHT, 1)", "HEIGHT": "min(270, $HEIGHT)", "PERSISTENT": true},
        {"TARGET": "light", "WIDTH": "$WIDTH * min(400 / $HEIGHT, 1)", "HEIGHT": "min(400, $HEIGHT)"},
        {}
    ]
}*/

// Eight past masks are kept in the channels of two buffers. At each tick of the clock they all move on by one.

// Lays one echo over the older ones. `age` goes from 0 to 1.
vec3 over(vec3 behind, float cover, float age) {
    vec3 hue = mix(young.rgb, old.rgb, smoothstep(0.0, 0.85, age));
    // Two hues mix to a pale one, so it is made as strong as they are.
    hue = max(hue - 0.8 * min(min(hue.r, hue.g), hue.b) * sin(3.1416 * min(age / 0.85, 1.0)), 0.0);
    hue /= max(max(hue.r, hue.g), max(hue.b, 0.2));
    float level = min(age * 9.0, 1.0) * (1.0 - age * age * age);
    float inside = smoothstep(0.42, 0.58, cover);
    float line = 4.0 * cover * (1.0 - cover);
    line *= line;
    return mix(behind, hue * fill, inside * level * 0.7) + (hue * line * 0.75 + line * line * line * 0.2) * level;
}

float echo(sampler2D masks, vec4 channel, float age) {
    vec2 uv = isf_FragNormCoord, aside = vec2(age * spread * 1.25 * RENDERSIZE.y / RENDERSIZE.x, 0.0);
    float left = dot(IMG_NORM_PIXEL(masks, uv + aside), channel) * step(uv.x + aside.x, 1.0);
    return max(left, dot(IMG_NORM_PIXEL(masks, uv - aside), channel) * step(aside.x, uv.x));
}

void main() {
    vec2 uv = isf_FragNormCoord;
    vec4 time = IMG_NORM_PIXEL(clock, vec2(0.5));  // red: the share of the delay that has passed; green: a tick
    if (PASSINDEX == 0) {
        float passed = time.r + TIMEDELTA / delay + float(FRAMEINDEX == 0);
        gl_FragColor = vec4(fract(passed), step(1.0, passed), 0.0, 1.0);
    } else if (PASSINDEX == 1) {
        vec2 a = vec2(1.1, 0.45) / RENDERSIZE, b = vec2(-0.45, 1.1) / RENDERSIZE;
        gl_FragColor = 0.2 * (IMG_THIS_PIXEL(maskImage) + IMG_NORM_PIXEL(maskImage, uv + a)
            + IMG_NORM_PIXEL(maskImage, uv - a) + IMG_NORM_PIXEL(maskImage, uv + b) + IMG_NORM_PIXEL(maskImage, uv - b));
    } else if (PASSINDEX == 2) {
        vec4 past = IMG_THIS_PIXEL(older);
        gl_FragColor = mix(past, vec4(IMG_THIS_PIXEL(newer).a, past.rgb), time.g);
    } else if (PASSINDEX == 3) {
        vec4 past = IMG_THIS_PIXEL(newer);
        gl_FragColor = mix(past, vec4(IMG_THIS_PIXEL(soft).r, past.rgb), time.g);
    } else if (PASSINDEX == 4) {
        vec3 sum = vec3(0.0);
        for (int slot = 7; slot >= 0; slot--) {
            float age = (float(slot) + time.r) / 8.0;
            vec4 channel = vec4(equal(ivec4(slot - slot / 4 * 4), ivec4(0, 1, 2, 3)));
            sum = over(sum, slot < 4 ? echo(newer, channel, age) : echo(older, channel, age), age);
        }
        gl_FragColor = vec4(sum, 1.0);
    } else {
        vec4 picture = IMG_THIS_PIXEL(inputImage);
        float body = IMG_THIS_PIXEL(maskImage).r, edge = IMG_THIS_PIXEL(soft).r;
        vec3 added = IMG_THIS_PIXEL(light).rgb * (1.0 - body) + (0.5 + 0.5 * young.rgb) * 3.6 * edge * (1.0 - edge);
        vec3 colour = picture.rgb * picture.a * (1.0 - dim * (1.0 - body));
        colour = 1.0 - (1.0 - colour) * (1.0 - min(added, 1.0));
        float alpha = max(picture.a, max(colour.r, max(colour.g, colour.b)));
        gl_FragColor = vec4(colour / max(alpha, 0.004), alpha);
    }
}
