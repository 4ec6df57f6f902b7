import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** The standard job in Flink SQL: heap state, mini-batches, no checkpoints. Arguments: BROKERS NAME GROUP. */
public class FlinkJob {
    public static void main(String[] args) throws Exception {
        String brokers = args[0], name = args[1], group = args[2];
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", "1");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("state.backend.type", "hashmap");
        settings.setString("table.exec.mini-batch.enabled", "true");
        settings.setString("table.exec.mini-batch.allow-latency", "200 ms");
        settings.setString("table.exec.mini-batch.size", "20000");
        settings.setString("table.optimizer.agg-phase-strategy", "ONE_PHASE");
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        settings.setString("taskmanager.bind-host", "127.0.0.1");
        TableEnvironment tables = TableEnvironment.create(settings);

        // One source for both topics spares a join and a union.
        tables.executeSql("""
            CREATE TABLE events (experiment STRING, unit STRING, arm STRING, success BOOLEAN, `timestamp` STRING)
            WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = '%2$s.assignments;%2$s.outcomes',
                  'properties.bootstrap.servers' = '%1$s', 'properties.group.id' = '%3$s',
                  'properties.max.poll.records' = '10000', 'scan.startup.mode' = 'group-offsets')
            """.formatted(brokers, name, group));
        tables.executeSql("""
            CREATE TABLE counts (experiment STRING, arm STRING, assigned BIGINT, successes BIGINT, failures BIGINT,
                                 PRIMARY KEY (experiment, arm) NOT ENFORCED)
            WITH ('connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json',
                  'properties.bootstrap.servers' = '%s', 'topic' = '%s-counts')
            """.formatted(brokers, group));
        // These times are all 24 characters long and sort as text, so the least string is the earliest event.
        tables.executeSql("""
            INSERT INTO counts
            SELECT experiment, arm, COUNT(*), COUNT(*) FILTER (WHERE outcome = 's'), COUNT(*) FILTER (WHERE outcome = 'f')
            FROM (
                SELECT experiment,
                       SUBSTRING(MIN(`timestamp` || arm) FROM 25) AS arm,
                       SUBSTRING(MIN(`timestamp` || CASE WHEN success THEN 's' WHEN NOT success THEN 'f' END) FROM 25) AS outcome
                FROM events GROUP BY experiment, unit)
            WHERE arm IS NOT NULL
            GROUP BY experiment, arm
            """).await();
    }
}
