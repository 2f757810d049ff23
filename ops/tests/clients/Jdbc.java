import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** pgJDBC, in a JVM whose zone is not UTC. */
public class Jdbc {
  public static void main(String[] arguments) throws SQLException {
    String url = "jdbc:postgresql://" + arguments[0] + "/cougar";
    try (Connection connection = DriverManager.getConnection(url, "me", "")) {
      expect(true, connection.getWarnings().getMessage().contains("always UTC"));
      expect(true, connection.isValid(10));
      expect(Connection.TRANSACTION_READ_COMMITTED, connection.getTransactionIsolation());
      prepared(connection);
      metadata(connection.getMetaData());
      cancelled(connection);
      inPages(connection);
    }
  }

  /** After five runs the driver names the statement, and asks for binary results. */
  static void prepared(Connection connection) throws SQLException {
    PreparedStatement statement =
        connection.prepareStatement(
            "SELECT max(time), sum(hits) * ?, MEASURE(ms) FROM traffic WHERE site = ? AND time >= ?");
    for (int run = 0; run < 8; run++) {
      statement.setBigDecimal(1, new BigDecimal("2.5"));
      statement.setString(2, "a");
      statement.setTimestamp(3, Timestamp.from(Instant.parse("2026-03-01T10:00:00Z")));
      ResultSet rows = statement.executeQuery();
      expect(true, rows.next());
      expect(Instant.parse("2026-03-02T11:00:00Z"), rows.getTimestamp(1).toInstant());
      expect(List.of(7.5, 3.0), List.of(rows.getObject(2), rows.getObject(3)));
      expect("timestamptz", rows.getMetaData().getColumnTypeName(1));
    }
  }

  static void metadata(DatabaseMetaData data) throws SQLException {
    expect(List.of("cougar"), column(data.getCatalogs(), "TABLE_CAT"));
    expect(true, column(data.getSchemas(), "TABLE_SCHEM").contains("public"));
    ResultSet views = data.getTables(null, "public", "%", new String[] {"VIEW"});
    expect(List.of("traffic"), column(views, "TABLE_NAME"));
    expect(
        List.of("timestamptz", "text", "int8", "int8", "float8"),
        column(data.getColumns(null, "public", "traffic", "%"), "TYPE_NAME"));
    expect(List.of("site"), column(data.getPrimaryKeys(null, "public", "sites"), "COLUMN_NAME"));
  }

  static void cancelled(Connection connection) throws SQLException {
    Statement statement = connection.createStatement();
    statement.setQueryTimeout(1);
    try {
      statement.executeQuery("SELECT count(*) FROM generate_series(1, 100000000000)");
      throw new AssertionError("it was not cancelled");
    } catch (SQLException error) {
      expect(true, error.getMessage().contains("user request"));
    }
  }

  static void inPages(Connection connection) throws SQLException {
    connection.setReadOnly(true);
    connection.setAutoCommit(false);
    Statement statement = connection.createStatement();
    statement.setFetchSize(700);
    List<String> all = column(statement.executeQuery("SELECT generate_series(1, 2100) AS n"), "n");
    expect(List.of(2100, "701", "2100"), List.of(all.size(), all.get(700), all.get(2099)));
    connection.commit();
  }

  static List<String> column(ResultSet rows, String name) throws SQLException {
    List<String> values = new ArrayList<>();
    while (rows.next()) {
      values.add(rows.getString(name));
    }
    return values;
  }

  static void expect(Object wanted, Object found) {
    if (!wanted.equals(found)) {
      throw new AssertionError("wanted " + wanted + ", found " + found);
    }
  }
}
