"""Runs in the peers' own environment, for bench-speed: prints a frame's time in ms for each line that it reads."""

import os
import sys
import time

import numpy as np

name, folder, threads = sys.argv[1:]
tensors = dict(np.load(f"{folder}/tensors.npz"))


def openvino():
    sys.modules["openvino_telemetry"] = None  # importing openvino reports to its makers unless this import fails
    import openvino

    settings = {"INFERENCE_NUM_THREADS": int(threads), "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(f"{folder}/model.tflite", "CPU", settings).create_infer_request()
    values = (tensors["pixels"][None].astype(np.float32) - 128) / 128
    return lambda: request.infer([values], share_inputs=True)[0]


def google_gl():
    os.environ["EGL_PLATFORM"] = "surfaceless"
    import mediapipe as mp
    from mediapipe.calculators.tensor import inference_calculator_pb2, tensor_converter_calculator_pb2  # noqa: F401

    graph = mp.CalculatorGraph(
        graph_config=f"""
        input_stream: "image"
        output_stream: "floats"
        node {{
          calculator: "TensorConverterCalculator" input_stream: "IMAGE:image" output_stream: "TENSORS:input"
          options {{ [mediapipe.TensorConverterCalculatorOptions.ext] {{
            use_custom_normalization: true custom_div: 128 custom_sub: 1
          }} }}
        }}
        node {{
          calculator: "InferenceCalculator" input_stream: "TENSORS:input" output_stream: "TENSORS:output"
          options {{ [mediapipe.InferenceCalculatorOptions.ext] {{
            model_path: "{folder}/model.tflite" delegate {{ gpu {{ allow_precision_loss: false }} }}
          }} }}
        }}
        node {{ calculator: "TensorsToFloatsCalculator" input_stream: "TENSORS:output" output_stream: "FLOATS:floats" }}
        """
    )
    packets = []
    graph.observe_output_stream("floats", lambda _, packet: packets.append(packet))
    graph.start_run()

    def infer():
        image = mp.packet_creator.create_image_frame(tensors["pixels"], image_format=mp.ImageFormat.SRGB)
        graph.add_packet_to_input_stream("image", image.at(len(packets)))
        graph.wait_until_idle()
        return np.array(mp.packet_getter.get_float_list(packets[-1]))

    return infer


infer, count = (openvino(), 40) if name == "openvino" else (google_gl(), 1)
assert np.abs(infer().ravel() - tensors["logits"].ravel()).max() < 0.01, "the peer computes something else"
for _ in sys.stdin:
    start_s = time.perf_counter()
    for _ in range(count):
        infer()
    print((time.perf_counter() - start_s) * 1000 / count, flush=True)
