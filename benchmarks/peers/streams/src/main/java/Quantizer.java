import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import tools.jackson.databind.ObjectMapper;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ObjectWriter;

/** Plain VQ, with a model for each key in a state store. It makes no repairs. */
final class Quantizer extends ContextualProcessor<Bytes, byte[], Bytes, byte[]> {
    static final String STORE = "models";
    private static final double LEAST_RATE = 0.001;
    // A cluster is stored as its wins, its squared radius, and then its prototype.
    private static final int WINS = 0, SQUARED_RADIUS = 1, PROTOTYPE = 2;

    public static final class Sample {
        public long id;
        public double[] features;
    }

    public static final class Result {
        public int partition;
        public long offset;
        public int cluster;
        public int generation;
        public double distance;
        public double anomaly;
        public double[] belief;
    }

    private final int clusters;
    private final ObjectReader reader;
    private final ObjectWriter writer;
    private KeyValueStore<Bytes, byte[]> store;

    Quantizer(int clusters, ObjectMapper json) {
        this.clusters = clusters;
        reader = json.readerFor(Sample.class);
        writer = json.writerFor(Result.class);
    }

    @Override
    public void init(ProcessorContext<Bytes, byte[]> context) {
        super.init(context);
        store = context.getStateStore(STORE);
    }

    @Override
    public void process(Record<Bytes, byte[]> record) {
        double[] sample = reader.<Sample>readValue(record.value()).features;
        byte[] stored = store.get(record.key());
        if (stored == null) {
            stored = new byte[Double.BYTES * clusters * (PROTOTYPE + sample.length)];
        }
        DoubleBuffer view = ByteBuffer.wrap(stored).order(ByteOrder.LITTLE_ENDIAN).asDoubleBuffer();
        Result result = step(view, sample);
        store.put(record.key(), stored);

        var source = context().recordMetadata().orElseThrow();
        result.partition = source.partition();
        result.offset = source.offset();
        context().forward(record.withValue(writer.writeValueAsBytes(result)));
    }

    private Result step(DoubleBuffer model, double[] sample) {
        int stride = PROTOTYPE + sample.length;
        var result = new Result();
        result.belief = new double[clusters];
        double least = Double.POSITIVE_INFINITY, total = 0;
        for (int cluster = 0; cluster < clusters; cluster++) {
            // A cluster that has never won takes this sample as its seed.
            int at = cluster * stride;
            double square = model.get(at + WINS) == 0 ? 0 : squaredDistance(model, at, sample);
            total += result.belief[cluster] = 1 / Math.max(square, 1e-300);
            if (square < least) {
                least = square;
                result.cluster = cluster;
            }
        }
        for (int cluster = 0; cluster < clusters; cluster++) {
            result.belief[cluster] /= total;
        }

        int at = result.cluster * stride;
        double wins = model.get(at + WINS) + 1, radius = model.get(at + SQUARED_RADIUS);
        double rate = Math.max(1 / wins, LEAST_RATE);
        result.distance = Math.sqrt(least);
        result.anomaly = radius > 0 ? Math.sqrt(least / radius) : 0;
        model.put(at + WINS, wins);
        model.put(at + SQUARED_RADIUS, radius + rate * (least - radius));
        for (int axis = 0; axis < sample.length; axis++) {
            double old = model.get(at + PROTOTYPE + axis);
            model.put(at + PROTOTYPE + axis, old + rate * (sample[axis] - old));
        }
        return result;
    }

    private static double squaredDistance(DoubleBuffer model, int at, double[] sample) {
        double square = 0;
        for (int axis = 0; axis < sample.length; axis++) {
            double error = sample[axis] - model.get(at + PROTOTYPE + axis);
            square += error * error;
        }
        return square;
    }
}
