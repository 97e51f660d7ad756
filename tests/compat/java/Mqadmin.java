import com.alibaba.fastjson.JSONObject;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Calls mqadmin's own main, one command at a time, and returns what it has printed. */
final class Mqadmin extends Endpoint {
    private static final int POLL_MS = 100;

    /** Keeps what one thread writes. The JVM's other clients go on writing to the log. */
    private static final class Tap extends OutputStream {
        private final Thread owner;
        private final ByteArrayOutputStream kept = new ByteArrayOutputStream();
        private final PrintStream log;

        Tap(Thread owner, PrintStream log) {
            this.owner = owner;
            this.log = log;
        }

        @Override
        public void write(int octet) {
            write(new byte[] {(byte) octet}, 0, 1);
        }

        @Override
        public void write(byte[] bytes, int from, int count) {
            log.write(bytes, from, count);
            if (Thread.currentThread() == owner) {
                kept.write(bytes, from, count);
            }
        }

        String text() {
            return kept.toString(StandardCharsets.UTF_8);
        }
    }

    /** Lays out a ROCKETMQ_HOME, without which 4.9's does not start. */
    Mqadmin(JSONObject options) throws IOException {
        super(options);
        Path home = Path.of(System.getProperty("user.home"));
        Files.copy(Path.of(System.getProperty("logback.configurationFile")),
            Files.createDirectories(home.resolve("conf")).resolve("logback_tools.xml"),
            StandardCopyOption.REPLACE_EXISTING);
        System.setProperty("rocketmq.home.dir", home.toString());
    }

    @Override
    Object perform(String operation, JSONObject request) throws Exception {
        List<String> arguments = new ArrayList<>(request.getJSONArray("arguments").toJavaList(String.class));
        arguments.addAll(List.of("-n", options.getString("namesrv")));
        synchronized (Mqadmin.class) {
            forgetCommands();
            PrintStream log = System.err;
            Thread main = new Thread(() -> MQAdminStartup.main(arguments.toArray(String[]::new)));
            Tap out = new Tap(main, log);
            Tap err = new Tap(main, log);
            log.println("mqadmin " + String.join(" ", arguments));
            System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
            System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
            try {
                main.start();
                hurry(main);
            } finally {
                System.setOut(log);
                System.setErr(log);
            }
            return new JSONObject().fluentPut("out", out.text()).fluentPut("err", err.text());
        }
    }

    @Override
    void close() {}

    /** Joins it. A client that shuts down would wait up to 3 s for one of its threads to wake. */
    private static void hurry(Thread main) throws InterruptedException {
        for (main.join(POLL_MS); main.isAlive(); main.join(POLL_MS)) {
            if (Arrays.stream(main.getStackTrace()).anyMatch(at -> at.getMethodName().equals("join"))) {
                Thread.getAllStackTraces().keySet().stream()
                    .filter(thread -> thread.getName().equals("NettyEventExecutor"))
                    .forEach(Thread::interrupt);
            }
        }
    }

    /** Some commands can run only once, and main makes new ones but looks at the old ones first. */
    private static void forgetCommands() throws ReflectiveOperationException {
        for (var field : MQAdminStartup.class.getDeclaredFields()) {
            if (field.getType() == List.class) {
                field.setAccessible(true);
                ((List<?>) field.get(null)).clear();
            }
        }
    }
}
