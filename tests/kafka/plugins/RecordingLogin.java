import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Lets any token in, and appends it and its extensions to the file that the JAAS option `log` names. */
public class RecordingLogin implements AuthenticateCallbackHandler {
    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
        implements OAuthBearerToken {}

    private Path log;

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {
        log = Path.of((String) jaas.get(0).getOptions().get("log"));
    }

    public void handle(Callback[] callbacks) throws IOException {
        long end = System.currentTimeMillis() + 3_600_000;
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback login)
                login.token(new Token(login.tokenValue(), Set.of(), end, "anyone", null));
            if (callback instanceof OAuthBearerExtensionsValidatorCallback sent) {
                String line = sent.token().value() + " " + new TreeMap<>(sent.inputExtensions().map()) + "\n";
                Files.writeString(log, line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            }
        }
    }

    public void close() {}
}
