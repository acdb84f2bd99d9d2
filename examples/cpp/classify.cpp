// Builds an INT8 engine from a Caffe classifier, saves it, loads it again, and prints each sample's class.
//
//     classify DEPLOY.prototxt WEIGHTS.caffemodel SAMPLES ENGINE
//
// SAMPLES holds preprocessed inputs as raw float32, one after another. They also calibrate the engine.
#include <algorithm>
#include <format>
#include <fstream>
#include <print>
#include <ranges>
#include <stdexcept>
#include <string>
#include <vector>

#include "octane.h"

namespace {

void check(octane_status status) {
	if (status != OCTANE_OK) throw std::runtime_error(octane_error());
}

struct Handle {
	octane_handle id = 0;

	Handle() = default;
	Handle(const Handle &) = delete;
	Handle &operator=(const Handle &) = delete;
	~Handle() { octane_close(id); }
};

octane_tensor first_port(decltype(octane_inputs) list, octane_handle network) {
	const octane_tensor *ports;
	size_t count;
	check(list(network, &ports, &count));
	if (count != 1) throw std::runtime_error("a classifier has one input and one output");
	return ports[0];
}

size_t elements(const octane_tensor &tensor) {
	size_t count = 1;
	for (int axis = 0; axis < tensor.rank; axis++) count *= tensor.shape[axis];
	return count;
}

// Samples reads a file a batch at a time.
class Samples {
public:
	Samples(const char *path, const octane_tensor &input) : file_(path, std::ios::binary), batch_(input) {
		if (!file_) throw std::runtime_error(std::format("cannot read {}", path));
		batch_.shape[0] = 1;
		sample_bytes_ = elements(batch_) * sizeof(float);
		values_.resize(max_batch * elements(batch_));
	}

	// next is null after the last batch, which may be smaller than the others.
	const octane_tensor *next() {
		file_.read(reinterpret_cast<char *>(values_.data()), max_batch * sample_bytes_);
		batch_.data = values_.data();
		batch_.bytes = file_.gcount();
		batch_.shape[0] = batch_.bytes / sample_bytes_;
		return batch_.shape[0] > 0 ? &batch_ : nullptr;
	}

	static constexpr size_t max_batch = 16;

private:
	std::ifstream file_;
	octane_tensor batch_;
	size_t sample_bytes_;
	std::vector<float> values_;
};

void build(const char *deploy, const char *weights, const char *samples_path, const char *engine_path) {
	Handle model, engine;
	const std::string weights_option = std::format("weights={}", weights);
	const char *model_options[] = {weights_option.c_str(), nullptr};
	check(octane_model_open(deploy, model_options, &model.id));

	Samples samples(samples_path, first_port(octane_inputs, model.id));
	octane_callbacks callbacks = {};
	callbacks.user = &samples;
	callbacks.next_batch = [](void *user, const octane_tensor **inputs, size_t *count) -> octane_status {
		*inputs = static_cast<Samples *>(user)->next();
		*count = *inputs != nullptr;
		return OCTANE_OK;
	};
	const char *build_options[] = {"precision=int8", nullptr};
	check(octane_build(model.id, build_options, &callbacks, &engine.id));
	check(octane_save(engine.id, engine_path));
}

void classify(const char *engine_path, const char *samples_path) {
	Handle engine, context, stream, input_buffer, output_buffer;
	check(octane_load(engine_path, nullptr, nullptr, &engine.id));
	check(octane_context_create(engine.id, &context.id));
	check(octane_stream_create(nullptr, &stream.id));

	// The buffers have room for the largest batch. A smaller one would be an error that names it.
	octane_tensor input = first_port(octane_inputs, engine.id), output = first_port(octane_outputs, engine.id);
	input.shape[0] = Samples::max_batch;
	check(octane_set_shapes(context.id, &input, 1));
	check(octane_get_shapes(context.id, &output, 1));
	check(octane_alloc(nullptr, input.type, elements(input), &input_buffer.id));
	check(octane_alloc(nullptr, output.type, elements(output), &output_buffer.id));
	check(octane_bind(context.id, input.name, input_buffer.id));
	check(octane_bind(context.id, output.name, output_buffer.id));
	std::vector<float> scores(elements(output));
	output.data = scores.data();
	const size_t classes = scores.size() / Samples::max_batch;

	Samples samples(samples_path, input);
	while (const octane_tensor *batch = samples.next()) {
		check(octane_set_shapes(context.id, batch, 1));
		check(octane_get_shapes(context.id, &output, 1));
		check(octane_upload(stream.id, input_buffer.id, batch));
		check(octane_enqueue(context.id, stream.id));
		check(octane_download(stream.id, &output, output_buffer.id));
		for (const auto row : scores | std::views::chunk(classes) | std::views::take(batch->shape[0])) {
			std::println("{}", std::ranges::max_element(row) - row.begin());
		}
	}
}

} // namespace

int main(int argc, char **argv) {
	if (argc != 5) {
		std::println(stderr, "usage: classify DEPLOY.prototxt WEIGHTS.caffemodel SAMPLES ENGINE");
		return 2;
	}
	try {
		build(argv[1], argv[2], argv[3], argv[4]);
		classify(argv[4], argv[3]);
	} catch (const std::exception &error) {
		std::println(stderr, "classify: {}", error.what());
		return 1;
	}
}
