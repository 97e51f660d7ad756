import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.broker.filter.MessageEvaluationContext;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.filter.expression.Expression;
import org.apache.rocketmq.filter.expression.MQFilterException;
import org.apache.rocketmq.filter.parser.SelectorParser;

/**
 * Asks Apache's evaluator. The input is URL-encoded lines: messages' properties, an empty line, and
 * expressions. For each expression it prints "refused"; or "unfinished", if the parser stopped
 * before the end; or a letter for each message: True, False, Unknown or Error.
 */
final class SqlOracle extends SelectorParser {
    private SqlOracle(String text) {
        super(text);
    }

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        List<Map<String, String>> messages = new ArrayList<>();
        for (String line; !(line = input.readLine()).isEmpty(); ) {
            messages.add(MessageDecoder.string2messageProperties(decode(line)));
        }
        var output = new StringBuilder();
        for (String line; (line = input.readLine()) != null; ) {
            output.append(judge(decode(line), messages)).append('\n');
        }
        System.out.print(output);
    }

    private static String decode(String line) {
        return URLDecoder.decode(line, StandardCharsets.UTF_8);
    }

    private static String judge(String text, List<Map<String, String>> messages) {
        Expression expression;
        try {
            expression = SelectorParser.parse(text);
        } catch (MQFilterException refusal) {
            return "refused";
        }
        if (!new SqlOracle(text).readsToTheEnd()) {
            return "unfinished";
        }
        var letters = new StringBuilder();
        messages.forEach(message -> letters.append(verdict(expression, message)));
        return letters.toString();
    }

    private boolean readsToTheEnd() {
        try {
            parse();
            return getNextToken().kind == EOF;
        } catch (MQFilterException refusal) {
            throw new IllegalStateException("it parsed the first time", refusal);
        }
    }

    private static char verdict(Expression expression, Map<String, String> message) {
        try {
            Object result = expression.evaluate(new MessageEvaluationContext(message));
            return result == null ? 'U' : Boolean.TRUE.equals(result) ? 'T' : 'F';
        } catch (Exception failure) {
            return 'E';
        }
    }
}
