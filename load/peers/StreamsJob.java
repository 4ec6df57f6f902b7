import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The standard job on the Processor API, exactly-once. Arguments: BROKERS NAME GROUP FOLDER STORE. */
public class StreamsJob {
    public static void main(String[] args) {
        String name = args[1], group = args[2];
        var supplier = switch (args[4]) {
            case "rocksdb" -> Stores.persistentKeyValueStore("units");
            case "memory" -> Stores.inMemoryKeyValueStore("units");
            // A hash map, sized never to evict. The stock in-memory store is a tree.
            default -> Stores.lruMap("units", 4_000_000);
        };
        var store = Stores.keyValueStoreBuilder(supplier, Serdes.Bytes(), Serdes.ByteArray());

        Topology topology = new Topology()
            .addSource("events", name + ".assignments", name + ".outcomes")
            .addProcessor("count", Count::new, "events")
            .addStateStore(store, "count")
            .addSink("counts", group + "-counts", "count");

        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", group);
        settings.put("state.dir", args[3]);
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 1_000);
        settings.put("max.task.idle.ms", -1);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("producer.batch.size", 256 << 10);
        // So that the next run need not wait long for this one's place in the group.
        settings.put("consumer.session.timeout.ms", 10_000);
        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }

    /** One experiment's arms, each with its assigned, successes and failures. */
    static class Tally {
        final byte[] name;
        final List<String> arms = new ArrayList<>();
        final long[][] counts = new long[Byte.MAX_VALUE][3];

        Tally(String name) {
            this.name = name.getBytes(StandardCharsets.UTF_8);
        }

        byte code(String arm) {
            int code = arms.indexOf(arm);
            if (code >= 0) return (byte) code;
            arms.add(arm);
            return (byte) (arms.size() - 1);
        }

        void add(byte[] unit, int sign) {
            if (unit[Count.ARM] < 0) return;
            counts[unit[Count.ARM]][0] += sign;
            if (unit[Count.RESULT] > 0) counts[unit[Count.ARM]][unit[Count.RESULT]] += sign;
        }
    }

    /** Hands one parser a record after another, which spares making a parser for each. */
    static class Feed extends ByteArrayInputStream {
        Feed() {
            super(new byte[0]);
        }

        void set(byte[] value) {
            buf = value;
            pos = 0;
            count = value.length;
        }
    }

    /** A unit's state is 18 bytes: its arm and its result, each followed by its time. */
    static class Count implements Processor<byte[], byte[], byte[], byte[]> {
        static final int ARM = 0, RESULT = 9;
        static final JsonFactory JSON = new JsonFactory();
        static final byte[] UNSEEN =
            ByteBuffer.allocate(18).put((byte) -1).putLong(Long.MAX_VALUE).put((byte) -1).putLong(Long.MAX_VALUE).array();

        final Map<String, Tally> tallies = new HashMap<>();
        final Feed feed = new Feed();
        JsonParser parser;
        KeyValueStore<Bytes, byte[]> units;
        ProcessorContext<byte[], byte[]> context;
        boolean changed;

        @Override
        public void init(ProcessorContext<byte[], byte[]> context) {
            this.context = context;
            units = context.getStateStore("units");
            context.schedule(Duration.ofMillis(100), PunctuationType.WALL_CLOCK_TIME, this::publish);
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            String experiment = null, arm = null;
            boolean success = false;
            long time = 0;
            try {
                feed.set(record.value());
                if (parser == null) parser = JSON.createParser(feed);
                parser.nextToken();
                for (String field; (field = parser.nextFieldName()) != null; ) {
                    JsonToken token = parser.nextToken();
                    switch (field) {
                        case "experiment" -> experiment = parser.getText();
                        case "arm" -> arm = parser.getText();
                        case "success" -> success = token == JsonToken.VALUE_TRUE;
                        case "timestamp" -> time = millis(parser.getTextCharacters(), parser.getTextOffset());
                        default -> { }
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            Tally tally = tallies.computeIfAbsent(experiment, Tally::new);
            byte[] key = Arrays.copyOf(record.key(), record.key().length + tally.name.length);
            System.arraycopy(tally.name, 0, key, record.key().length, tally.name.length);

            byte[] stored = units.get(Bytes.wrap(key));
            byte[] before = stored == null ? UNSEEN : stored;
            int part = arm == null ? RESULT : ARM;
            if (time >= ByteBuffer.wrap(before).getLong(part + 1)) return;
            byte[] after = before.clone();
            after[part] = arm != null ? tally.code(arm) : (byte) (success ? 1 : 2);
            ByteBuffer.wrap(after).putLong(part + 1, time);
            units.put(Bytes.wrap(key), after);
            tally.add(before, -1);
            tally.add(after, 1);
            changed = true;
        }

        void publish(long now) {
            if (!changed) return;
            changed = false;
            tallies.forEach((experiment, tally) -> {
                for (int code = 0; code < tally.arms.size(); code++) {
                    long[] counts = tally.counts[code];
                    String cell = "\"experiment\":\"" + experiment + "\",\"arm\":\"" + tally.arms.get(code) + "\"";
                    String row = "{" + cell + ",\"assigned\":" + counts[0] + ",\"successes\":" + counts[1]
                        + ",\"failures\":" + counts[2] + "}";
                    context.forward(new Record<>((cell + context.taskId()).getBytes(), row.getBytes(), now));
                }
            });
        }

        /** Reads one spelling only: 2027-01-05T10:00:00.000Z. */
        static long millis(char[] text, int at) {
            long day = LocalDate.of(digits(text, at, 4), digits(text, at + 5, 2), digits(text, at + 8, 2)).toEpochDay();
            long minute = (day * 24 + digits(text, at + 11, 2)) * 60 + digits(text, at + 14, 2);
            return (minute * 60 + digits(text, at + 17, 2)) * 1000 + digits(text, at + 20, 3);
        }

        static int digits(char[] text, int at, int length) {
            int number = 0;
            for (int i = at; i < at + length; i++) number = number * 10 + text[i] - '0';
            return number;
        }
    }
}
