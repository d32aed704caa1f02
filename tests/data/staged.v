// An int8 tanh in three stages: the size of x, a table, and the sign. +fault=N plants a fault.
module staged (
    input clk, rst, enable, in_valid,
    input [7:0] x,
    output out_valid,
    output [7:0] y
);
    localparam WRONG_STAGE = 1, SHORT = 2, DROPPED_VALID = 3, IGNORES_STALLS = 4, ALWAYS_VALID = 5;
    integer fault;
    reg [7:0] table_of_tanh[0:128];
    reg [7:0] size, found, result;
    reg [1:0] negative;
    reg [2:0] valid;

    initial begin
        if (!$value$plusargs("fault=%d", fault)) fault = 0;
        $readmemh("table.txt", table_of_tanh);
    end

    wire [7:0] signed_again = (fault == WRONG_STAGE ? negative[0] : negative[1]) ? -found : found - {7'b0, found[7]};
    always @(posedge clk) begin
        if (enable) begin
            size <= x[7] ? -x : x;
            negative <= {negative[0], x[7]};
            found <= table_of_tanh[size];
            valid <= {valid[1:0], in_valid && !(fault == DROPPED_VALID && x == 8'h55)};
        end
        if (enable || fault == IGNORES_STALLS) result <= signed_again;
        if (rst) valid <= 0;
    end
    assign y = fault == SHORT ? signed_again : result;
    assign out_valid = fault == SHORT ? valid[1] : valid[2] || fault == ALWAYS_VALID;
endmodule
