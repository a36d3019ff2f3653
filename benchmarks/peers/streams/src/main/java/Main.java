import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.state.Stores;
import tools.jackson.core.StreamReadFeature;
import tools.jackson.core.StreamWriteFeature;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.MapperFeature;
import tools.jackson.databind.json.JsonMapper;

/** Kafka Streams, exactly once. Arguments: SERVERS INPUT OUTPUT GROUP CLUSTERS. */
public final class Main {
    public static void main(String[] arguments) {
        int clusters = Integer.parseInt(arguments[4]);
        var json = JsonMapper.builder()
                .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
                .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
                .disable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
                .disable(MapperFeature.SORT_PROPERTIES_ALPHABETICALLY)
                .build();
        // The cache sends a model to the changelog once a commit, not once a message.
        var store = Stores.keyValueStoreBuilder(
                        Stores.inMemoryKeyValueStore(Quantizer.STORE), Serdes.Bytes(), Serdes.ByteArray())
                .withCachingEnabled();
        var topology = new Topology()
                .addSource("samples", arguments[1])
                .addProcessor("quantizer", () -> new Quantizer(clusters, json), "samples")
                .addStateStore(store, "quantizer")
                .addSink("results", arguments[2], "quantizer");

        var streams = new KafkaStreams(topology, properties(arguments[0], arguments[3]));
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Properties properties(String servers, String group) {
        var properties = new Properties();
        properties.put("bootstrap.servers", servers);
        properties.put("application.id", group);
        properties.put("state.dir", "state");
        properties.put("default.key.serde", Serdes.BytesSerde.class);
        properties.put("default.value.serde", Serdes.ByteArraySerde.class);
        properties.put("processing.guarantee", "exactly_once_v2");
        properties.put("commit.interval.ms", 100);
        properties.put("producer.batch.size", 200_000);
        properties.put("producer.linger.ms", 100);
        properties.put("producer.retry.backoff.ms", 10);
        return properties;
    }
}
