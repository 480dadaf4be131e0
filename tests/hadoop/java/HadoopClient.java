import com.google.gson.Gson;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.io.Reader;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.DatanodeReportType;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.SafeModeAction;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.hdfs.tools.DFSAdmin;
import org.apache.hadoop.hdfs.tools.DFSHAAdmin;
import org.apache.hadoop.hdfs.tools.NNHAServiceTarget;
import org.apache.hadoop.io.BinaryComparable;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * Hadoop's own client and command-line tools, kept running because a JVM takes seconds to start.
 * A request is a JSON array of arguments; the reply is what the command printed.
 * It is Java 8, and uses only what Hadoop 2 has too.
 */
public final class HadoopClient {
  private static final Gson JSON = new Gson();
  private static final ThreadLocal<ByteArrayOutputStream> OUT = ThreadLocal.withInitial(ByteArrayOutputStream::new);
  private static final ThreadLocal<ByteArrayOutputStream> ERR = ThreadLocal.withInitial(ByteArrayOutputStream::new);
  private static final Configuration CONF = new HdfsConfiguration();

  public static void main(String[] args) throws IOException {
    SecurityUtil.login(CONF, "dfs.namenode.keytab.file", "dfs.namenode.kerberos.principal");
    System.setOut(perThread(OUT));
    System.setErr(perThread(ERR));
    InetSocketAddress address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0]));
    HttpServer server = HttpServer.create(address, 0);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext("/", HadoopClient::serve);
    server.start();
  }

  /** The tools print to the standard streams, and several of them run at once. */
  private static PrintStream perThread(ThreadLocal<ByteArrayOutputStream> target) throws IOException {
    return new PrintStream(new OutputStream() {
      @Override
      public void write(int value) {
        target.get().write(value);
      }

      @Override
      public void write(byte[] bytes, int offset, int length) {
        target.get().write(bytes, offset, length);
      }
    }, true, "UTF-8");
  }

  private static void serve(HttpExchange exchange) throws IOException {
    Reader request = new InputStreamReader(exchange.getRequestBody(), StandardCharsets.UTF_8);
    String[] words = JSON.fromJson(request, String[].class);
    int status = 200;
    try {
      run(words[0], Arrays.copyOfRange(words, 1, words.length));
    } catch (Throwable failure) {
      status = 500;
      failure.printStackTrace();
    }
    exchange.sendResponseHeaders(status, 0);
    try (OutputStream reply = exchange.getResponseBody()) {
      (status == 200 ? OUT : ERR).get().writeTo(reply);
    } finally {
      OUT.remove();
      ERR.remove();
    }
  }

  private static void run(String command, String[] args) throws Exception {
    switch (command) {
      case "format":
        format(args[0], args[1]);
        break;
      case "activate":
        activate(args[0], args[1]);
        break;
      case "serving":
        System.out.print(serving(args[0]));
        break;
      case "files":
        System.out.print(JSON.toJson(files(new Path(args[0]))));
        break;
      case "read":
        read(new Path(args[0]));
        break;
      case "sequence":
        System.out.print(JSON.toJson(sequence(new Path(args[0]), Long.parseLong(args[1]))));
        break;
      default:
        runTool(tool(command), args);
    }
  }

  private static Tool tool(String command) throws ReflectiveOperationException {
    switch (command) {
      case "fs":
        return new FsShell();
      case "dfsadmin":
        return new DFSAdmin();
      case "haadmin":
        return new DFSHAAdmin();
      case "ec":
        return hadoop3Tool("org.apache.hadoop.hdfs.tools.ECAdmin");
      case "routeradmin":
        return hadoop3Tool("org.apache.hadoop.hdfs.tools.federation.RouterAdmin");
      default:
        throw new IllegalArgumentException(command);
    }
  }

  private static Tool hadoop3Tool(String name) throws ReflectiveOperationException {
    return (Tool) Class.forName(name).getConstructor(Configuration.class).newInstance(CONF);
  }

  private static void runTool(Tool tool, String[] args) throws Exception {
    int status = ToolRunner.run(new Configuration(CONF), tool, args);
    if (status != 0) {
      throw new IOException("exit status " + status + " after " + OUT.get());
    }
  }

  /** Formats the NameNode that this setting selects. */
  private static void format(String setting, String value) throws IOException {
    Configuration conf = new Configuration(CONF);
    conf.set(setting, value);
    NameNode.format(conf);
  }

  /** Unlike `haadmin`, does not look whether another NameNode is still active. */
  private static void activate(String nameservice, String nameNode) throws IOException {
    new NNHAServiceTarget(CONF, nameservice, nameNode).getProxy(CONF, 60_000)
        .transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
  }

  /** How many DataNodes one NameNode, active or not, could write to: none in safe mode. */
  private static int serving(String rpcAddress) throws IOException {
    DistributedFileSystem nameNode = (DistributedFileSystem) FileSystem.get(URI.create("hdfs://" + rpcAddress), CONF);
    if (nameNode.setSafeMode(SafeModeAction.SAFEMODE_GET, false)) {
      return 0;
    }
    return (int) Arrays.stream(nameNode.getDataNodeStats(DatanodeReportType.LIVE))
        .filter(dataNode -> dataNode.getCapacity() > 0 && !dataNode.isStale(3000))
        .count();
  }

  private static DistributedFileSystem hdfs() throws IOException {
    return (DistributedFileSystem) FileSystem.get(CONF);
  }

  private static List<Map<String, Object>> files(Path folder) throws IOException {
    List<Map<String, Object>> found = new ArrayList<>();
    FileSystem owner = folder.getFileSystem(CONF);
    if (!owner.exists(folder)) {
      return found;
    }
    for (FileStatus file : owner.listStatus(folder)) {
      if (file.isDirectory()) {
        found.addAll(files(file.getPath()));
      } else {
        found.add(map(
            "path", file.getPath().toUri().getPath(),
            "length", file.getLen(),
            "owner", file.getOwner(),
            "modified_ms", file.getModificationTime()));
      }
    }
    return found;
  }

  private static Map<String, Object> map(Object... keysAndValues) {
    Map<String, Object> map = new HashMap<>();
    for (int at = 0; at < keysAndValues.length; at += 2) {
      map.put((String) keysAndValues[at], keysAndValues[at + 1]);
    }
    return map;
  }

  private static void read(Path path) throws IOException {
    try (InputStream in = hdfs().open(path)) {
      IOUtils.copyBytes(in, OUT.get(), 1 << 16);
    }
  }

  /** Reads each split with a reader of its own, by the rule of MapReduce's record reader. */
  private static Map<String, Object> sequence(Path path, long splitSize) throws IOException {
    long length = hdfs().getFileStatus(path).getLen();
    List<List<Object>> splits = new ArrayList<>();
    for (long start = 0; start < length; start += splitSize) {
      splits.add(split(path, start, start + splitSize));
    }
    try (SequenceFile.Reader reader = new SequenceFile.Reader(CONF, SequenceFile.Reader.file(path))) {
      return map(
          "value_class", reader.getValueClass().getSimpleName(),
          "compression", reader.getCompressionType().name(),
          "splits", splits);
    }
  }

  private static List<Object> split(Path path, long start, long end) throws IOException {
    List<Object> records = new ArrayList<>();
    try (SequenceFile.Reader reader = new SequenceFile.Reader(CONF, SequenceFile.Reader.file(path))) {
      if (start > reader.getPosition()) {
        reader.sync(start);
      }
      LongWritable key = new LongWritable();
      Writable value = (Writable) ReflectionUtils.newInstance(reader.getValueClass(), CONF);
      long position = reader.getPosition();
      boolean ours = position < end;
      while (ours && reader.next(key, value) && !(position >= end && reader.syncSeen())) {
        BinaryComparable bytes = (BinaryComparable) value;
        records.add(Arrays.asList(key.get(), new String(bytes.getBytes(), 0, bytes.getLength(), StandardCharsets.UTF_8)));
        position = reader.getPosition();
      }
    }
    return records;
  }
}
