import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topic settings as managed services do. The start of a topic's name says which. */
public class ManagedPolicy implements CreateTopicPolicy {
    private static final Set<String> SERVERLESS = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.difference.max.ms",
        "message.timestamp.type", "retention.bytes", "retention.ms");

    public void validate(RequestMetadata request) {
        String topic = request.topic();
        request.configs().forEach((key, value) -> {
            if (topic.startsWith("serverless-") && !SERVERLESS.contains(key))
                throw new InvalidConfigurationException("That cannot be set here.");
            if (topic.startsWith("confluent-") && (key.equals("min.cleanable.dirty.ratio")
                    || key.equals("segment.bytes") && Long.parseLong(value) < 52_428_800
                    || key.equals("segment.ms") && Long.parseLong(value) < 600_000))
                throw new PolicyViolationException("Config property '" + key + "' is not allowed.");
            if (topic.startsWith("small-") && key.equals("max.message.bytes"))
                throw new PolicyViolationException("Records have one size.");
            if (topic.startsWith("uncompacted-") && value.equals("compact"))
                throw new PolicyViolationException("No compaction.");
        });
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
